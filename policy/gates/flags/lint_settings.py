"""The flag for lowered settings of a linter, a type checker or coverage. TOML, INI, YAML and JSON are read alike."""

import re
from collections.abc import Iterator, Sequence

from policy.gates.additions import text_of
from policy.gates.findings import flag
from policy.gates.flags.edits import MAX_LINE, Edit, quoted
from policy.languages.comments import lines_of
from policy.model.results import Finding
from policy.path_patterns import matches

_SHARED_FILES = (
    "{pyproject.toml,setup.cfg,tox.ini,pytest.ini,package.json,Cargo.toml,Makefile,.simplecov}",
    "{jest,vitest,vite}.config.*",
)
_TOOL = re.compile(
    r"(?i)ruff|flake8|pylint|mypy|pyright|coverage|codecov|--cov|simplecov|eslint|biome|tsconfig|golangci|rubocop"
    r"|clippy|\blints\b|phpstan|psalm|nycrc|c8rc|\b(?:nyc|c8|xo)\b|clang-tidy|swiftlint"
)
_SETTINGS_FILES = ("*.{toml,ini,cfg,json,jsonc,yml,yaml,neon,dist}", ".*", "*.config.*", "*rc")
_KEY = re.compile(r"""[\s{-]*+["']?([\w@/*.-]++)["']?\s*+[:=]""")
_VALUE = re.compile(r"[\w@/*.-]++")
_INLINE_THRESHOLD = re.compile(r"(fail.under|minimum_coverage|--lines|--branches)[= ](\d++)")
_EXEMPTS = re.compile(
    r"(?i)(?:extend.|per.file.|\w{0,12}Path)?(?:ignore|exclude|omit|disable\b|disable_error|skip)"
)
_ENABLES = re.compile(r"(?:extend.)?select|enable")
_THRESHOLD = re.compile(
    r"(?i)fail.under|minimum_coverage|level|target|-*(?:lines|branches|functions|statements)"
)
_STRICT = re.compile(r"(?i)strict|no[A-Z_]|disallow|warn_|check|enabled")
_OFF = ("off", "false", "allow", "0")

Entries = dict[tuple[str, ...], dict[str, int]]
"""By the keys that lead to it, each value with its line."""


def lowered_settings(edits: Sequence[Edit]) -> Iterator[Finding]:
    """Only a tool that was configured before can be lowered."""
    for edit in edits:
        is_own = bool(_TOOL.search(edit.path.rpartition("/")[2])) and matches(_SETTINGS_FILES, edit.path)
        if edit.role == "test" or not (is_own or matches(_SHARED_FILES, edit.path)):
            continue
        old, new = (_entries(text_of(side), is_own) for side in (edit.change.old, edit.change.new))
        if "tsconfig" in edit.path:  # There, these lists say what is built.
            old, new = ({keys: each[keys] for keys in each if keys[-1] != "exclude"} for each in (old, new))
        if not old or not new:
            continue
        tools = {_tool(keys) for keys in old} & {_tool(keys) for keys in new}
        for keys in {**old, **new}:
            if (is_own or _tool(keys) in tools) and (
                what := _lowering(keys, old.get(keys, {}), new.get(keys, {}))
            ):
                line = min(new.get(keys, {}).values(), default=None)
                yield flag(f"A check is lowered: {quoted(keys[-1])} {what}.", edit.path, line)
                break


def _lowering(keys: tuple[str, ...], old: dict[str, int], new: dict[str, int]) -> str | None:
    added, removed = (
        [value for value in one if value not in other] for one, other in ((new, old), (old, new))
    )
    was, now = (next(iter(values), "").lower() for values in (old, new))
    if any(_EXEMPTS.match(key.rpartition(".")[2]) for key in keys[-2:]):
        verb = "is now" if now == "true" else "gains"
        return f"{verb} {quoted(', '.join(added))}" if len(added) > len(removed) and now != "false" else None
    if _ENABLES.fullmatch(keys[-1]):
        return f"loses {quoted(', '.join(removed))}" if new and len(removed) > len(added) else None
    if _THRESHOLD.fullmatch(keys[-1]) and _is_number(was) and _is_number(now):
        return f"goes from {was} to {now}" if float(now) < float(was) else None
    is_rule = any("rules" in key or "lints" in key for key in keys[:-1]) or _STRICT.match(keys[-1])
    is_weaker = (now in _OFF and was not in _OFF) or (was in ("error", "deny", "forbid") and now == "warn")
    return f"is now {quoted(now)}" if is_rule and is_weaker else None


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", text))


def _tool(keys: tuple[str, ...]) -> str | None:
    found = _TOOL.search(" ".join(keys))
    return found[0] if found and "ependenc" not in keys[1 % len(keys)] else None


def _entries(text: str, is_own: bool) -> Entries:
    entries: Entries = {}
    section = ""
    above: list[tuple[int, str]] = []
    for number, whole in lines_of(text):
        line = re.split(r"(?:^|\s)(?:#|//)", whole[:MAX_LINE])[0]
        if header := re.fullmatch(r"\[++([^\]]++)\]++\s*", line):
            section, above = header[1], []
            continue
        if key := _KEY.match(line):
            depth = len(line) - len(line.lstrip())
            above = [*(each for each in above[:8] if each[0] < depth), (depth, key[1])]
        keys = (section, *(name for _, name in above))
        for name, value in _INLINE_THRESHOLD.findall(line):
            entries.setdefault(("coverage", name), {})[value] = number
        if is_own or _tool(keys):
            for value in _VALUE.findall(line, key.end() if key else 0):
                entries.setdefault(keys, {}).setdefault(value, number)
    return {
        keys: {value: at for value, at in values.items() if value != "-"} for keys, values in entries.items()
    }
