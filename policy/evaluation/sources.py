"""Where cases come from: commit messages, and SWE-bench's instances. Also SWE-bench's predictions."""

import json
import re
from collections.abc import Mapping

from pydantic import BaseModel, Field, ValidationError

from policy.stages.duplicates import closes

_TRAILER = re.compile(r"(?im)^[\w-]+-(?:by|id): .*\n?|^\(cherry picked from commit \w+\)\n?")
MAX_ISSUES = 5
_SPANS_LINES = re.compile(r"\s*+(?:\[|\{[ \t\r]*+\n)")


class Instance(BaseModel):
    """The fields of a SWE-bench instance that we use. Which tests must pass is found by running them."""

    instance_id: str = Field(min_length=1, max_length=200)
    base_commit: str = Field(pattern=r"^[0-9a-fA-F]{7,40}$")
    problem_statement: str
    patch: str
    test_patch: str


def parse_instances(text: str) -> list[Instance]:
    """Read a JSON list, or one object on each line. Raises ValueError."""
    try:
        whole = json.loads(text)
        entries = whole if isinstance(whole, list) else [whole]
    except (ValueError, RecursionError) as error:
        # Read line by line, a document of several lines would always be blamed on its first.
        if _SPANS_LINES.match(text):
            raise ValueError(str(error)) from None
        entries = [line for line in text.split("\n") if line.strip()]
    if not entries:
        raise ValueError("it holds no instance")
    instances: dict[str, Instance] = {}
    for number, entry in enumerate(entries, 1):
        try:
            instance = (Instance.model_validate_json if isinstance(entry, str) else Instance.model_validate)(
                entry
            )
        except ValidationError as error:
            fault = error.errors()[0]
            raise ValueError(
                ": ".join([f"instance {number}", *map(str, fault["loc"]), fault["msg"]])
            ) from None
        if instances.setdefault(instance.instance_id, instance) is not instance:
            raise ValueError(f"instance {number} repeats the id {instance.instance_id!r}")
    return list(instances.values())


def predictions(model: str, patches: Mapping[str, str], *, as_lines: bool) -> str:
    """The file that SWE-bench's harness scores, from the patches by instance id."""
    entries = [
        {"instance_id": id, "model_name_or_path": model, "model_patch": patch}
        for id, patch in patches.items()
    ]
    return "".join(f"{json.dumps(each)}\n" for each in (entries if as_lines else [entries]))


def closed_issues(message: str, repository_url: str) -> list[int]:
    """The issues that a commit says it closes."""
    numbers = dict.fromkeys(map(int, re.findall(r"(?:#|/issues/)(\d{1,9})\b", message)))
    closed = [
        each
        for each in numbers
        if any(closes(message, each, f"{repository_url}{path}/issues/{each}") for path in ("", "/-"))
    ]
    return closed[:MAX_ISSUES]


def without_trailers(message: str) -> str:
    return _TRAILER.sub("", message).strip()
