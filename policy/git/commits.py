"""Commit messages that follow the repository's conventions."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from policy.config.inference.history import CONVENTIONAL_TITLE
from policy.model.results import ChangeKind
from policy.model.revision import Cause
from policy.model.workflow import Workflow, require
from policy.text.outbound import commit_text

CONVENTIONAL_TYPE = {"fix": "fix", "feature": "feat", "chore": "chore"}
CONVENTIONAL = "{type}: {title}"
TITLES = {
    Cause.GATES: "Repair what the gates found",
    Cause.REVIEW: "Address the review",
    Cause.FEEDBACK: "Address feedback",
    Cause.CI: "Repair the CI failure",
    Cause.CONFLICT: "Merge {base} and resolve conflicts",
    Cause.SYNC: "Merge {base}",
}
_AUTHOR = re.compile(r"[^<>]{1,100} <[^<>\s]{1,200}>")
MAX_TITLE = 100
_KIND_BY_TITLE: tuple[tuple[str, ChangeKind], ...] = (
    (r"^feat(?:ure)?(?:\(.*\))?!?:", "feature"),
    (r"^(?:bug|hot)?fix(?:\(.*\))?!?:", "fix"),
    (
        r"^(?:build|chore|ci|docs?|perf|refactor|revert|style|tests?)(?:\(.*\))?!?:|^(?:fixup|squash)!",
        "chore",
    ),
    (r"^(?:bump|clean|document|move|prepare|refactor|release|rename|revert|simplify|upgrade)\b", "chore"),
    (r"\b(?:typos?|lint\w*|readme|changelog|pre-commit|auto[ -]?fix\w*)\b", "chore"),
    (r"^(?:add|fix)\w* (?:\w+ )?(?:tests?|docs|ci)\b", "chore"),
    (r"^fix\w* (?:go )?(?:staticcheck|vet|clippy|mypy|ruff|flake8|rubocop)\b", "chore"),
    (r"^(?:[\w/.-]+: )?(?:add|allow|implement|introduce|support)", "feature"),
    (r"\b(?:bug|hot)?fix(?:e[sd])?\b(?! tests?\b)", "fix"),
    (r"\b(?:bug|regression|crash(?:es)?)\b|^(?:correct|prevent|repair)\b", "fix"),
)
"""The first pattern that a title matches decides."""
MAX_BODY = 2000


def change_message(workflow: Workflow, signer: str) -> str | None:
    """Of the first commit. None when no form of it meets the repository's patterns."""
    brief, revision = require(workflow.brief), workflow.revision
    # The plan says what was meant, and the author's last summary what the diff does.
    body = (revision and revision.summary) or brief.summary
    return build_message(workflow, brief.title, body, signer, is_whole_change=True)


def merge_message(workflow: Workflow, signer: str, authors: Sequence[str], description: str) -> str | None:
    """The message of a squash or a merge commit, as the forge's button would write it under the repository's settings.

    The forge is not left to write it, since its text could close the issue before the change is verified.
    """
    pull, repository = require(workflow.pull), require(workflow.base).repository
    ours = change_message(workflow, signer)
    if ours is None:
        return None
    own_title, *paragraphs = ours.strip().split("\n\n")
    trailers = paragraphs.pop().split("\n") if _trailers(workflow, signer, is_whole_change=True) else []
    trailers = list(dict.fromkeys([*trailers, *_co_authors(authors, signer)]))
    body = {"commits": paragraphs, "description": [commit_text(description)], "blank": []}
    number = f" (#{pull.number})" if repository.numbers_merges else ""
    title = commit_text(pull.title).removesuffix(number) or own_title
    for subject in (title + number, own_title + number, own_title):
        parts = [subject, *body[repository.squash_body], "\n".join(trailers)]
        candidate = "\n\n".join(filter(None, parts)) + "\n"
        if all(re.search(pattern, candidate) for pattern in workflow.rules.commit_patterns):
            return candidate
    return ours


def revision_message(workflow: Workflow, signer: str) -> str | None:
    revision = require(workflow.revision)
    has_new_aim = revision.cause is Cause.FEEDBACK and workflow.publication.must_retitle
    if workflow.starts_the_branch or revision.cause not in TITLES or has_new_aim:
        return change_message(workflow, signer)
    return build_message(workflow, TITLES[revision.cause].format(base=workflow.base_branch), "", signer)


def _co_authors(authors: Iterable[str], signer: str) -> list[str]:
    others = (each for each in authors if each != signer and _AUTHOR.fullmatch(each))
    return [f"Co-authored-by: {each}" for each in others if commit_text(each) == each]


def _trailers(workflow: Workflow, signer: str, *, is_whole_change: bool) -> list[str]:
    """A backport names its original as `git cherry-pick -x` does, and credits that one's authors."""
    source, lines = workflow.backport.source, []
    if source and is_whole_change:
        lines += [f"(cherry picked from commit {source.merge_commit})"]
        lines += _co_authors(workflow.backport.authors, signer)
    is_signed = workflow.policy.sign_off or workflow.rules.sign_off
    return [*lines, f"Signed-off-by: {signer}"] if is_signed else lines


def build_message(
    workflow: Workflow, title: str, body: str, signer: str, *, is_whole_change: bool = False
) -> str | None:
    rules, issue = workflow.rules, workflow.cited_issue
    title = textwrap.shorten(commit_text(title), MAX_TITLE, placeholder="…")
    paragraphs = [
        textwrap.fill(each, 72) for each in commit_text(body[:MAX_BODY]).split("\n\n") if each.strip()
    ]
    if issue:
        paragraphs.append(f"Refs #{issue}")
    if trailers := _trailers(workflow, signer, is_whole_change=is_whole_change):
        paragraphs.append("\n".join(trailers))
    # A title that has its type already gets no second one.
    is_typed = CONVENTIONAL_TITLE.match(title) and workflow.policy.commit_title.startswith("{type}")
    lowercase = re.sub(r"^[A-Z](?=[a-z]*\b)", lambda first: first[0].lower(), title)
    for template in ("{title}" if is_typed else workflow.policy.commit_title, CONVENTIONAL):
        kind = require(workflow.brief).kind
        subject = template.format(
            title=title, lowercase_title=lowercase, kind=kind, type=CONVENTIONAL_TYPE[kind], issue=issue or ""
        )
        # "fix: #7 is wrong" would close the issue, though neither half does alone.
        candidate = "\n\n".join([commit_text(subject), *paragraphs]) + "\n"
        if all(re.search(pattern, candidate) for pattern in rules.commit_patterns):
            return candidate
    return None


def kind_of_titles(messages: Iterable[str]) -> ChangeKind:
    """Guess a branch's kind. A feature may have fixes to itself, and what says nothing counts as a feature."""
    titles = [message.partition("\n")[0][: 2 * MAX_TITLE].lower() for message in messages]
    kinds = {next((kind for rule, kind in _KIND_BY_TITLE if re.search(rule, each)), None) for each in titles}
    if "fix" in kinds and "feature" not in kinds:
        return "fix"
    return "chore" if kinds == {"chore"} else "feature"
