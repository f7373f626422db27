"""What GitLab does with text. Where its versions differ, this takes the reading under which most happens."""

import re

QUICK_ACTIONS = ("approve", "close", "draft", "label", "merge", "ready", "reopen", "title", "unlabel")
_ACTION = re.compile(rf"/({'|'.join(QUICK_ACTIONS)})(?: (.*))?\s*", re.IGNORECASE)
_REFERENCE = r"(?:[\w./-]*#|GL-|https?://\S+/(?:issues|work_items)/)(\d+)"
_CLOSING = re.compile(
    r"\b(?:clos(?:e|es|ed|ing)|fix(?:|es|ed|ing)|resolv(?:e|es|ed|ing)|implement(?:|s|ed|ing)):? +"
    rf"(?:(?:issues? +)?{_REFERENCE}[ ,]*(?:and +)?)+",
    re.IGNORECASE,
)


def quick_actions(text):
    """The text that is left, and the actions. Only a fence of three backticks at the margin shields a line."""
    kept, actions, fenced = [], [], False
    for line in text.replace("\r", "").split("\n"):
        fenced = line != "```" if fenced else bool(re.fullmatch(r"```[^`]*", line))
        if not fenced and (action := _ACTION.fullmatch(line)):
            actions.append((action[1].lower(), action[2] or ""))
        else:
            kept.append(line)
    return "\n".join(kept).rstrip(), actions


def closed_issues(text):
    """Looked for in the raw text, code included."""
    return [int(number) for found in _CLOSING.finditer(text) for number in re.findall(_REFERENCE, found[0])]
