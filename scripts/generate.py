"""Writes the files that follow from the source: `python scripts/generate.py`."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from adapters.forges.github.onboarding import manifest  # noqa: E402
from controller.settings import Settings  # noqa: E402
from controller.settings.by_repository import OVERRIDDEN_TABLES  # noqa: E402
from policy.config.keys import Policy  # noqa: E402
from policy.config.policy_file import policy_file_schema  # noqa: E402

Schema = dict[str, Any]

DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
MARK = "<!-- scripts/generate.py writes the rest of this page. -->\n"
EXAMPLE = "https://mergewright.example.com"
ON_OTHER_PAGES = {
    "policy": "The keys of a [repository's policy](policy.md#keys), as defaults and bounds for all repositories.",
}
DESCRIBED_ELSEWHERE = {f"[overrides].{table}" for table in OVERRIDDEN_TABLES}


def generated() -> dict[Path, str]:
    settings = Settings.model_json_schema()
    app = manifest(name="Mergewright", address=EXAMPLE, webhook_url=f"{EXAMPLE}/webhooks/github")
    return {
        ROOT / "config/schemas/mergewright.schema.json": _json(DRAFT | settings),
        ROOT / "config/schemas/policy.schema.json": _json(DRAFT | policy_file_schema()),
        ROOT / "config/github-app-manifest.json": _json(app),
        **_page(ROOT / "docs/settings.md", settings),
        **_page(ROOT / "docs/policy.md", Policy.model_json_schema()),
    }


def _page(page: Path, schema: Schema) -> dict[Path, str]:
    return {
        page: page.read_text().partition(MARK)[0] + MARK + "".join(_sections("", schema, schema["$defs"]))
    }


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def _sections(name: str, table: Schema, models: Schema) -> Iterator[str]:
    fields = {key: _plain(field, models) for key, field in table["properties"].items()}
    inner = {
        key: found
        for key, field in fields.items()
        if f"{name}.{key}" not in DESCRIBED_ELSEWHERE and (found := _inner_table(field, models))
    }
    rows = [
        f"| `{key}` | {_default(field, key in table.get('required', ()))} | {_meaning(field)} |\n"
        for key, field in fields.items()
        if key not in inner
    ]
    if name in ON_OTHER_PAGES:
        yield f"\n### `[{name}]`\n\n{ON_OTHER_PAGES[name]}\n"
        return
    if rows:
        yield f"\n### {f'`[{name}]`' if name else 'Top level'}\n\n"
        yield "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(rows)
    for key, (heading, its_table) in inner.items():
        yield from _sections(heading.format(f"{name}.{key}".lstrip(".")), its_table, models)


def _inner_table(field: Schema, models: Schema) -> tuple[str, Schema] | None:
    """The pattern of the heading and the table, for a field that has a section of its own."""
    places = {"{}": field, "{}.<name>": field.get("additionalProperties"), "[{}]": field.get("items")}
    tables = ((heading, _plain(each, models)) for heading, each in places.items() if isinstance(each, dict))
    return next((pair for pair in tables if "properties" in pair[1]), None)


def _plain(field: Schema, models: Schema) -> Schema:
    """Without references, and without null, which TOML cannot write."""
    kind = next(each for each in field.get("anyOf", [field]) if each.get("type") != "null")
    return {**models.get(kind.get("$ref", "").rpartition("/")[2], {}), **kind, **field}


def _default(field: Schema, is_required: bool) -> str:
    stated, default = field.get("description", "").partition("Default: ")[2], field.get("default")
    if stated or is_required:
        return stated.rstrip(".") or "required"
    if "properties" in field:
        return ""
    if isinstance(default, int | float) and not isinstance(default, bool):
        return f"`{default:_}`".replace(".0`", "`") if default >= 10_000 else f"`{default:g}`"
    return f"`{json.dumps(default)}`" if default not in (None, "", [], {}) else ""


def _meaning(field: Schema) -> str:
    meaning = re.sub(r"\.?\s*(Default: .*)?$", "", field.get("description", ""), count=1)
    choices = ", ".join(f"`{choice}`" for choice in field.get("enum", ()))
    return f"{meaning} ({choices})" if choices else meaning


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
