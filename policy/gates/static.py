"""The gates that read a diff and run nothing."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from policy.config.gate_names import GateName
from policy.config.keys import POLICY_FILE, Policy
from policy.gates.additions import added_bytes, first_changed_line, has_new_content, text_of
from policy.gates.findings import blocker, gate_result
from policy.gates.integrity import judge_integrity
from policy.model.diff import SUBMODULE, SYMLINK, FileChange, LeftOut
from policy.model.evidence import GateResult, GateState
from policy.model.results import Finding
from policy.path_patterns import layered, matches
from policy.text.phrases import counted, name_list
from policy.text.redaction import OWN_SECRET

_CONFLICT_MARKER = re.compile(rb"(?:<{7,}+|>{7,}+|\|{7,}+)(?: |$)|={7}$")
_HIDING_ATTRIBUTE = re.compile(r"[ \t]*+[^#].*\s(?:filter|working-tree-encoding)=")

MAX_HOPS = 40
MAX_FOLDERS = 100
MAX_TARGET_BYTES = 4096


def judge_changes(
    policy: Policy,
    changes: Sequence[FileChange],
    *,
    left_out: Sequence[LeftOut],
    symlinks: Mapping[str, str],
    find_secrets: Callable[[FileChange], Sequence[Finding]],
    from_stranger: bool,
) -> tuple[GateResult, ...]:
    """Run the static gates under an effective policy. `symlinks` maps each link of the new tree to its target."""
    forbidden = layered(policy.forbidden_paths, (f"/{POLICY_FILE}",))
    secrets = _secrets(policy, changes, find_secrets)
    return (
        _non_empty(changes, left_out),
        _fails_on(
            GateName.FORBIDDEN_PATHS,
            _findings_for_paths(forbidden, changes, "The policy forbids changes to this path. Undo them."),
            fault="Forbidden paths changed",
            otherwise="No forbidden path changed.",
        ),
        _size(policy, changes),
        _fails_on(
            GateName.ESCAPE,
            _escapes(changes, left_out, symlinks),
            fault="Something leads out of the tree",
            otherwise="Nothing leads out of the tree.",
        ),
        secrets,
        _approval(policy, changes, from_stranger),
        judge_integrity(policy, changes, {each.path for each in secrets.findings}),
    )


def conflict_gate(
    changes_by_resolver: Sequence[FileChange], conflicts: Collection[str], untouched: Mapping[str, bytes]
) -> GateResult:
    """Check that a resolution leaves no conflict marker and changes no other file.

    `changes_by_resolver` is the diff from git's merge to the resolution. `untouched` holds the conflicted
    files as git left them: some conflicts leave no marker, and keeping the file settles them. A rename settles others:
    a file may move as it is, and a new file may take over lines of a conflicted one.
    """
    in_conflict = {line.strip() for content in untouched.values() for line in content.splitlines()}
    changed = {path for change in changes_by_resolver for path in change.paths}
    findings = []
    for path in (path for path in conflicts if path not in changed):
        findings += _markers_left(path, untouched.get(path, b""))
    for change in changes_by_resolver:
        if not any(path in conflicts for path in change.paths) and not _is_move(change, in_conflict):
            findings.append(blocker("This file had no conflict. Leave it as it was.", change.path))
        elif change.new and change.new.mode != SUBMODULE:
            findings += _markers_left(change.path, change.new.content)
    return _fails_on(
        GateName.CONFLICTS,
        findings,
        fault="The resolution is not clean",
        otherwise="Every conflict is resolved.",
    )


def _is_move(change: FileChange, in_conflict: Collection[bytes]) -> bool:
    old, new = change.old, change.new
    if old:
        return new is not None and (old.sha, old.mode) == (new.sha, new.mode)
    lines = [line.strip() for line in ((new and new.content) or b"").splitlines() if line.strip()]
    return 2 * sum(line in in_conflict for line in lines) > len(lines)


def _markers_left(path: str, content: bytes | None) -> list[Finding]:
    if content is None:
        return [blocker("This file is too large to check for conflict markers.", path)]
    # In prose, a row of equals signs alone underlines a heading.
    is_prose = path.lower().endswith((".md", ".rst", ".txt", ".adoc"))
    return [
        blocker("A conflict marker is left here.", path, number)
        for number, line in enumerate(content.removeprefix(BOM_UTF8).splitlines(), 1)
        if _CONFLICT_MARKER.match(line) and not (is_prose and line.startswith(b"="))
    ]


def _fails_on(name: str, faults: Iterable[Finding], *, fault: str, otherwise: str) -> GateResult:
    if not (findings := list(faults)):
        return gate_result(name, GateState.PASSED, otherwise)
    places = name_list(finding.path for finding in findings if finding.path)
    return gate_result(name, GateState.FAILED, f"{fault}: {places}." if places else f"{fault}.", findings)


def _non_empty(changes: Sequence[FileChange], left_out: Sequence[LeftOut]) -> GateResult:
    if changes:
        return gate_result(GateName.NON_EMPTY, GateState.PASSED, f"{counted(len(changes), 'file')} changed.")
    findings = (blocker(f"This is not part of the change ({each.why}).", each.path) for each in left_out)
    return gate_result(GateName.NON_EMPTY, GateState.FAILED, "Nothing changed.", findings)


def _findings_for_paths(
    patterns: Sequence[str], changes: Sequence[FileChange], message: str
) -> Iterator[Finding]:
    for change in changes:
        sides = {side.path: side for side in (change.old, change.new) if side}
        for path, side in sides.items():
            # A link can stand in for a protected folder.
            names = (path, f"{path}/_") if side.mode in (SYMLINK, SUBMODULE) else (path,)
            if any(matches(patterns, name, any_case=True) for name in names):
                yield blocker(message, path, first_changed_line(change) if side is change.new else None)


def _size(policy: Policy, changes: Sequence[FileChange]) -> GateResult:
    if findings := _over_the_limits(policy, changes):
        # New files can be left out, whereas a rename, a reformatting or a regenerated table cannot be split.
        in_new_files = _over_the_limits(policy, [change for change in changes if change.old is None])
        state = GateState.FAILED if in_new_files else GateState.NEEDS_APPROVAL
        return gate_result(GateName.SIZE, state, f"The change is too large: {findings[0].message}", findings)
    total = sum(map(added_bytes, changes))
    return gate_result(
        GateName.SIZE, GateState.PASSED, f"{counted(len(changes), 'file')}, {counted(total, 'byte')} added."
    )


def _over_the_limits(policy: Policy, changes: Sequence[FileChange]) -> list[Finding]:
    sizes = {change.path: added_bytes(change) for change in changes}
    measures = [
        (len(changes), "files changed", "max_changed_files", None),
        (sum(sizes.values()), "bytes added in all", "max_total_bytes", None),
        *((size, "bytes added to one file", "max_file_bytes", path) for path, size in sizes.items()),
    ]
    return [
        blocker(f"{amount:,} {what}, and {key} is {getattr(policy, key):,}.", path)
        for amount, what, key, path in measures
        if amount > getattr(policy, key)
    ]


def _secrets(
    policy: Policy, changes: Sequence[FileChange], find: Callable[[FileChange], Sequence[Finding]]
) -> GateResult:
    """A key under a test path may be a fixture, which a person can tell. The service's own never are."""
    found: list[Finding] = []
    unscanned = []
    for change in changes:
        if change.new is None or change.new.mode == SUBMODULE:
            continue
        if change.new.content is not None or change.excerpts is not None:
            found += find(change)
        elif has_new_content(change):
            unscanned.append(
                blocker("This file is too large to scan for secrets. Make the change smaller.", change.path)
            )
    are_fixtures = all(
        each.path and matches(policy.test_paths, each.path) and OWN_SECRET not in each.message
        for each in found
    )
    if found and are_fixtures and not unscanned:
        summary = f"A person must confirm that the keys in {name_list(each.path or '' for each in found)} are not real."
        return gate_result(GateName.SECRETS, GateState.NEEDS_APPROVAL, summary, found)
    return _fails_on(
        GateName.SECRETS,
        [*found, *unscanned],
        fault="Added content is not shown to be free of secrets",
        otherwise="No secret was found in the added content.",
    )


def _new_filter_attributes(changes: Sequence[FileChange]) -> Iterator[Finding]:
    """Find new git attributes that let a file hold something other than what its diff shows."""
    for change in (each for each in changes if each.path.rpartition("/")[2] == ".gitattributes"):
        is_moved = len(change.paths) > 1
        before = set() if is_moved else set(text_of(change.old).split("\n"))
        for number, line in enumerate(text_of(change.new).split("\n"), 1):
            if line not in before and _HIDING_ATTRIBUTE.match(line):
                yield blocker("A new filter or encoding needs a person's approval.", change.path, number)


def _approval(policy: Policy, changes: Sequence[FileChange], from_stranger: bool) -> GateResult:
    findings = list(
        _findings_for_paths(
            policy.approval_paths, changes, "A change to this path needs a person's approval."
        )
    )
    findings += _new_filter_attributes(changes)
    reasons = [
        *(["the author of the issue or pull request is not trusted"] if from_stranger else []),
        *([f"it changes {name_list(finding.path or '' for finding in findings)}"] if findings else []),
    ]
    if not reasons:
        return gate_result(GateName.APPROVAL, GateState.PASSED, "No sensitive path changed.")
    summary = f"A person must approve this revision, because {' and '.join(reasons)}."
    return gate_result(GateName.APPROVAL, GateState.NEEDS_APPROVAL, summary, findings)


def _escapes(
    changes: Sequence[FileChange], left_out: Sequence[LeftOut], symlinks: Mapping[str, str]
) -> Iterator[Finding]:
    for each in left_out:
        if each.is_escape:
            yield blocker(f"This cannot be part of a change ({each.why}). Remove it.", each.path)
    links = dict(symlinks)
    for new in (change.new for change in changes if change.new):
        if new.mode == SUBMODULE:
            yield blocker("A submodule appears or moves here. Undo that.", new.path)
        elif new.mode == SYMLINK and (new.content is None or new.size > MAX_TARGET_BYTES):
            yield blocker("This link's target is too long to check. Shorten it.", new.path)
            links.pop(new.path, None)
        elif new.mode == SYMLINK:
            links.setdefault(new.path, text_of(new))
    sides = (side for change in changes for side in (change.old, change.new))
    touched = {side.path for side in sides if side and side.mode == SYMLINK}
    for link in links:
        inside, visited = _resolve_link(link, links)
        # A link that already left the tree is the change's fault only if its path passes through a changed link.
        if not inside and not touched.isdisjoint(visited):
            yield blocker("This link leaves the tree or never ends. Point it at a file inside.", link)


def _resolve_link(link: str, links: Mapping[str, str]) -> tuple[bool, set[str]]:
    """Return whether a link stays in the tree, and the paths on the way. It resolves `..` as the kernel does."""
    *here, name = link.split("/")
    ahead, hops = [name], 0
    visited: set[str] = set()
    while ahead:
        part = ahead.pop()
        if part.casefold() == ".git" or (part == ".." and not here) or len(here) > MAX_FOLDERS:
            return False, visited
        if part == "..":
            here.pop()
        elif part not in ("", "."):
            visited.add(path := "/".join((*here, part)))
            if path not in links:
                here.append(part)
                continue
            hops += 1
            if hops > MAX_HOPS or re.match(r"[/\\]|[A-Za-z]:[/\\]", links[path]):
                return False, visited
            ahead += reversed(links[path].split("/"))
    return True, visited
