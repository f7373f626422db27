"""Reads a commit's CI files: which of them will run on it, and which jobs need which.

Where a file leaves doubt, its run is not expected. A run that comes anyway counts like any other.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from policy.model.ci import CiDefinition, CiFile, JobDefinition

GITLAB_FILE = ".gitlab-ci.yml"
WORKFLOW_FOLDERS = (".forgejo/workflows", ".gitea/workflows", ".github/workflows")
"""Of those that a forge knows, it reads only the first that exists."""
SERVICES = {
    ".appveyor.yml": "AppVeyor",
    "appveyor.yml": "AppVeyor",
    ".buildkite": "Buildkite",
    ".circleci": "CircleCI",
    ".cirrus.yml": "Cirrus CI",
    ".drone.yml": "Drone",
    ".travis.yml": "Travis CI",
    ".woodpecker": "Woodpecker",
    ".woodpecker.yml": "Woodpecker",
    "Jenkinsfile": "Jenkins",
    "azure-pipelines.yml": "Azure Pipelines",
}
MAX_FILE_BYTES = 512 * 1024
MAX_JOBS = 256
MAX_FILTERED_PATHS = 300
"""GitHub applies a path filter to only so many files of a diff."""
MAX_WILDCARDS = 5
"""With more, a match could take very long."""
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}
_EXPRESSION = re.compile(r"\$\{\{.*?\}\}", re.DOTALL)
_DESPITE_FAILURE = re.compile(r"\b(always|cancelled|failure)\(\)")
_ABOUT_DRAFTS = re.compile(r"CI_MERGE_REQUEST_DRAFT|CI_MERGE_REQUEST_TITLE.*draft", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Push:
    """The facts about a pushed commit that triggers depend on."""

    branch: str | None
    """None for a fork's, whose push starts nothing in this repository."""
    base_branch: str
    paths: Sequence[str]
    opens_pull: bool
    is_draft: bool


def read_definition(top_level: Sequence[str], files: Mapping[str, bytes], push: Push) -> CiDefinition:
    """`files` are those that this forge would run: GitLab's one, or all in the `WORKFLOW_FOLDERS` that it knows."""
    services = tuple(sorted({SERVICES[name] for name in top_level if name in SERVICES}))
    if GITLAB_FILE in files:
        skips_drafts = bool(_ABOUT_DRAFTS.search(files[GITLAB_FILE].decode(errors="replace")))
        event = None if skips_drafts and push.is_draft else "push"
        pipeline = CiFile(path=GITLAB_FILE, name="the pipeline", event=event, runs_when_ready=event is None)
        return CiDefinition(files=(pipeline,), services=services)
    folders = {path.rpartition("/")[0] for path in files}
    folder = next((each for each in WORKFLOW_FOLDERS if each in folders), None)
    workflows = (
        _workflow(path, content, push)
        for path, content in sorted(files.items())
        if path.rpartition("/")[0] == folder and path.endswith((".yml", ".yaml"))
    )
    return CiDefinition(files=tuple(workflows), services=services)


def _document(content: bytes) -> Mapping[str, Any]:
    """Empty if the file is invalid, or too large once its aliases are written out."""
    room = MAX_FILE_BYTES

    def written_out(value: Any) -> Any:
        nonlocal room
        room -= 1 + len(value)
        if room < 0:
            raise ValueError
        if isinstance(value, dict):
            return {written_out(key): written_out(each) for key, each in value.items()}
        if isinstance(value, list):
            return [written_out(each) for each in value]
        # An escape can spell characters that cannot be stored.
        return value.encode(errors="replace").decode().replace("\0", "?")

    try:
        # This loader builds only strings, lists and mappings, so the key `on` does not become True.
        return _mapping(written_out(yaml.load(content[:MAX_FILE_BYTES], yaml.BaseLoader) or ""))
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return {}


def _workflow(path: str, content: bytes, push: Push) -> CiFile:
    document = _document(content)
    on = document.get("on")
    triggers = on if isinstance(on, dict) else dict.fromkeys(_strings(on))
    types = {
        event: _strings(_mapping(triggers[event]).get("types")) or ["opened", "synchronize"]
        for event in ("pull_request", "pull_request_target")
        if event in triggers
        and _passes(triggers[event], "branches", [push.base_branch])
        and _passes(triggers[event], "paths", push.paths[:MAX_FILTERED_PATHS])
    }
    events = [event for event in types if ("opened" if push.opens_pull else "synchronize") in types[event]]
    if "push" in triggers and push.branch and _runs_on_push(_mapping(triggers["push"]), push.branch):
        events.append("push")
    name = document.get("name")
    return CiFile(
        path=path,
        name=name[:200] if name and isinstance(name, str) else path.rpartition("/")[2],
        event=next(iter(events), None),
        runs_when_ready=any("ready_for_review" in each for each in types.values()),
        jobs=_jobs(_mapping(document.get("jobs"))) if types or "push" in triggers else (),
    )


def _runs_on_push(filters: Mapping[str, Any], branch: str) -> bool:
    """A filter of paths sees only the latest push, whose diff is not the pull request's."""
    kinds = {key.removesuffix("-ignore") for key in filters}
    only_tags = "tags" in kinds and "branches" not in kinds
    return not only_tags and "paths" not in kinds and _passes(filters, "branches", [branch])


def _passes(trigger: object, key: str, names: Sequence[str]) -> bool:
    filters = _mapping(trigger)
    if key in filters:
        return any(_is_selected(name, _strings(filters[key])) for name in names)
    ignored = _strings(filters.get(f"{key}-ignore"))
    return not ignored or any(not _is_selected(name, ignored) for name in names)


def _is_selected(name: str, patterns: Sequence[str]) -> bool:
    """The last pattern that matches decides."""
    last = next((each for each in reversed(patterns) if _matches(name, each.removeprefix("!"))), "!")
    return not last.startswith("!")


def _matches(name: str, pattern: str) -> bool:
    """In these filters `?` and `+` repeat the character before them, and `**` crosses folders anywhere."""
    parts = re.findall(r"\*\*/|\*\*|\[[\w-]+\]|\\.|.", pattern)
    if sum(part in _WILDCARDS for part in parts) > MAX_WILDCARDS:
        return False
    plain = (part if part[0] == "[" and part[1:] else re.escape(part[-1]) for part in parts)
    try:
        return bool(re.fullmatch("".join(map(_WILDCARDS.get, parts, plain)), name))
    except re.error:
        return False


def _jobs(jobs: Mapping[str, Any]) -> tuple[JobDefinition, ...]:
    if len(jobs) > MAX_JOBS:
        return ()
    found = []
    for key, job in ((key, _mapping(job)) for key, job in jobs.items()):
        needs = list(dict.fromkeys(each for each in _strings(job.get("needs")) if each in jobs))
        for needed in needs:  # The list grows as it is walked.
            needs += (set(_strings(_mapping(jobs[needed]).get("needs"))) & jobs.keys()) - set(needs)
        name, condition = (" ".join(_strings(job.get(field))) for field in ("name", "if"))
        found.append(
            JobDefinition(
                pattern=_EXPRESSION.sub("*", name[:500].replace("[", "[[]")) or key,
                needs=tuple(sorted(map(list(jobs).index, needs))),
                is_summary=bool(needs and _DESPITE_FAILURE.search(condition)),
            )
        )
    return tuple(found)


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _strings(value: object) -> list[str]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str)
    ]
