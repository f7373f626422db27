"""Rewrites a result's schema into the subset that every provider's strict mode takes."""

from collections.abc import Mapping
from typing import Any

# The rest, such as lengths and defaults, is refused by some provider. Results are validated anyway.
_PLAIN = ("type", "description", "enum")


def strict(schema: Mapping[str, Any]) -> dict[str, Any]:
    """No references, no optional property, and no property beyond those listed."""
    return _rewrite(schema, schema.get("$defs", {}))


def _rewrite(node: Mapping[str, Any], definitions: Mapping[str, Any]) -> dict[str, Any]:
    if "$ref" in node:
        node = {**definitions[node["$ref"].removeprefix("#/$defs/")], **node}
    result = {name: node[name] for name in _PLAIN if name in node}
    if "const" in node:
        result["enum"] = [node["const"]]
    if "anyOf" in node:
        result["anyOf"] = [_rewrite(choice, definitions) for choice in node["anyOf"]]
    if "items" in node:
        result["items"] = _rewrite(node["items"], definitions)
    if node.get("type") == "object":
        properties = {name: _rewrite(each, definitions) for name, each in node.get("properties", {}).items()}
        result |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    return result
