"""Reads a CODEOWNERS file, to find who should review some paths."""

import re
from collections.abc import Iterator, Sequence

from policy.path_patterns import matches, usable_patterns

_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_OWNER = re.compile(r"@(\w[\w.-]*(?:/[\w.-]+)*)", re.ASCII)
_SECTION = re.compile(r"\^?\[([^\]]+)\](?:\[\d+\])?(?=\s|$)")

Rule = tuple[str, str, list[str]]
"""The section, the pattern and the owners."""


def owners_of(paths: Sequence[str], text: str, *, has_regexes: bool) -> list[str]:
    """Logins, and teams as `org/team`. Every matching regular expression counts, but only a section's last glob."""
    rules = list(_rules(text, has_sections=not has_regexes))
    found: list[str] = []
    for path in paths:
        if has_regexes:
            groups = [owners for _, pattern, owners in rules if _matches_regex(pattern, path)]
        else:
            last = {section: owners for section, pattern, owners in rules if _matches_glob(pattern, path)}
            groups = list(last.values())
        found += (owner for owners in groups for owner in owners)
    return list(dict.fromkeys(found))


def _rules(text: str, *, has_sections: bool) -> Iterator[Rule]:
    section, defaults = "", list[str]()
    for line in (_COMMENT.sub("", each).strip() for each in text.splitlines()):
        if has_sections and (heading := _SECTION.match(line)):
            section, defaults = heading[1].casefold(), _owners(line[heading.end() :].split())
        elif words := _WORD.findall(line):
            pattern = re.sub(r"\\([\\ #])", r"\1", words[0])
            is_exclusion = has_sections and pattern.startswith("!")
            yield section, pattern, [] if is_exclusion else _owners(words[1:]) or defaults


def _owners(words: Sequence[str]) -> list[str]:
    """An e-mail address or a role names nobody whom we could ask."""
    return [found[1] for word in words if (found := _OWNER.fullmatch(word))]


def _matches_glob(pattern: str, path: str) -> bool:
    """As in .gitignore, except that `docs/*` does not reach into the folders under `docs`."""
    pattern = pattern.removeprefix("!")
    is_deeper = pattern.endswith("/*") and matches(usable_patterns([f"{pattern}/**"]), path)
    return matches(usable_patterns([pattern]), path) and not is_deeper


def _matches_regex(pattern: str, path: str) -> bool:
    try:
        return bool(re.fullmatch(pattern.removeprefix("!"), path)) != pattern.startswith("!")
    except re.error:
        return False
