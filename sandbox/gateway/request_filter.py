"""The filter that reduces a model request to plain inference.

Whatever a provider runs or fetches for its caller is a way out of the sandbox, and whatever changes
the price is a way round the budget. So everything here is an allow-list.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from sandbox.gateway.meter import Spend
from sandbox.gateway.provider import Route

RequestEdit = Callable[[dict[str, Any]], None]
"""Changes a request in place, before it is checked."""

BYTES_IN_A_TOKEN = 4
_TOKENS_IN_A_PICTURE = 1600
_ESTIMATED_OUTPUT = 2048


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMMON = "model stream tools tool_choice temperature top_p "
_FIELDS: dict[Route, frozenset[str]] = {
    "messages": _words(
        _COMMON + "messages system max_tokens metadata thinking top_k stop_sequences context_management "
        "output_config output_format cache_control"
    ),
    "responses": _words(
        _COMMON + "input instructions max_output_tokens parallel_tool_calls reasoning include text "
        "truncation prompt_cache_key client_metadata stream_options"
    ),
    "chat/completions": _words(
        _COMMON + "messages max_tokens max_completion_tokens parallel_tool_calls response_format stop seed "
        "top_k frequency_penalty presence_penalty repetition_penalty reasoning reasoning_effort thinking "
        "enable_thinking thinking_budget preserve_thinking verbosity prompt_cache_key vl_high_resolution_images"
    ),
}
_OVERRULED_FIELDS = _words("store stream_options")
# Any other unknown field is dropped, so that a newer program still works. Without one of these,
# the model would answer a different question than the one asked.
_FORBIDDEN_FIELDS = _words(
    "mcp_servers container previous_response_id conversation prompt background web_search_options "
    "enable_search plugins"
)
_MESSAGE_FIELDS = _words(
    "role content name output_config cache_control tool_calls tool_call_id refusal "
    "reasoning reasoning_content reasoning_details"
)
_TEXT_PARTS = _words(
    "text input_text output_text refusal thinking redacted_thinking tool_use tool_reference encrypted_content"
)
_REFERENCES = _words("url image_url audio_url video_url file_url file_id")
_PLAIN_ITEMS = _words(
    "function_call custom_tool_call tool_search_call reasoning "
    "compaction compaction_trigger context_compaction"
)


class RequestRefused(Exception):
    """The request holds something that the gateway does not forward, which the message names."""


@dataclass(frozen=True, slots=True)
class InferenceRequest:
    """A request that has passed the filter."""

    route: Route
    model: str
    body: bytes
    estimate: Spend
    """The tokens that it is likely to use, with no cost."""
    dropped: frozenset[str]
    """The names of the fields that were left out."""


def filter_request(
    route: Route, raw: bytes, cache_key: str | None = None, edit: RequestEdit | None = None
) -> InferenceRequest:
    """Checks a request and writes it anew, or raises RequestRefused.

    `cache_key` replaces a program's own, which is new for each transcript and so hides their common prefix.
    """
    try:
        request, write = _read(raw)
        if not isinstance(request, dict) or not isinstance(request.get("model"), str):
            raise RequestRefused("a request that names no model")
        if edit:
            edit(request)
        if forbidden := sorted(name for name in _FORBIDDEN_FIELDS if request.get(name)):
            raise RequestRefused(forbidden[0])
        dropped = request.keys() - _FIELDS[route] - _OVERRULED_FIELDS
        request = {name: value for name, value in request.items() if name in _FIELDS[route]}
        inline = _check(route, request, dropped)
        if cache_key and "prompt_cache_key" in request:
            request["prompt_cache_key"] = cache_key
        # Written anew, so that the provider cannot read a repeated key differently than we did.
        body = write(request)
    except (ValueError, RecursionError):
        raise RequestRefused("a body that is not JSON") from None
    estimate = _estimate(request, len(body), inline)
    return InferenceRequest(route, request["model"], body, estimate, frozenset(dropped))


def _read(raw: bytes) -> tuple[Any, Callable[[object], bytes]]:
    """The request, and how to write it."""
    try:
        return from_json(raw, allow_inf_nan=False), to_json
    except ValueError:
        # JavaScript programs cut text in the middle of an emoji, which only the slower parser takes.
        return json.loads(raw), lambda request: json.dumps(request, allow_nan=False).encode()


def _estimate(request: dict[str, Any], size: int, inline: list[str]) -> Spend:
    text = size - sum(map(len, inline))
    ceilings = (request.get(f"max_{name}") for name in ("tokens", "output_tokens", "completion_tokens"))
    ceiling = max(
        (each for each in ceilings if isinstance(each, int) and each > 0), default=_ESTIMATED_OUTPUT
    )
    return Spend(
        text // BYTES_IN_A_TOKEN + _TOKENS_IN_A_PICTURE * len(inline), min(ceiling, _ESTIMATED_OUTPUT)
    )


def _check(route: Route, request: dict[str, Any], dropped: set[str]) -> list[str]:
    """Amends the request in place, adds to `dropped`, and returns the pictures and documents in it."""
    inline: list[str] = []
    _check_tools(request.get("tools"))
    _check_tool_choice(request.get("tool_choice"))
    if route == "responses":
        request["store"] = False
        for item in _as_list(request.get("input")):
            _check_item(item, inline)
        return inline
    for message in _as_list(request.get("messages")):
        if not isinstance(message, dict):
            raise RequestRefused("a message that is not an object")
        for name in message.keys() - _MESSAGE_FIELDS:
            del message[name]
            dropped.add(f"messages.{name}")
        _check_content(message.get("content"), inline)
    if route == "messages":
        _check_content(request.get("system"), inline)
        _check_context_edits(request.get("context_management"))
    else:
        request["stream"] = bool(request.get("stream"))
        if request["stream"]:
            request["stream_options"] = {"include_usage": True}
    return inline


def _as_list(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is None or isinstance(value, str):
        return []
    raise RequestRefused("an object where a list belongs")


def _refusal(what: str, found: object) -> RequestRefused:
    kind = found.get("type") if isinstance(found, dict) else None
    return RequestRefused(f"{what} of type {str(kind)[:60]}")


def _check_tools(tools: object) -> None:
    for tool in _as_list(tools):
        match tool:
            case {"type": "function" | "custom"} | {"type": "tool_search", "execution": "client"}:
                pass
            case {"type": "namespace", "tools": inner}:
                _check_tools(inner)
            case {"type": str(kind)} if kind.startswith(("bash_", "text_editor_")):
                pass
            case {"input_schema": _} if tool.get("type") is None:
                pass
            case _:
                raise _refusal("a tool", tool)


def _check_tool_choice(choice: object) -> None:
    match choice:
        case None | str() | {"type": "auto" | "any" | "none" | "tool" | "function" | "custom"}:
            pass
        case _:
            raise _refusal("a tool choice", choice)


def _check_context_edits(management: object) -> None:
    # Compaction on the provider's side is billed outside the reported totals.
    for edit in _as_list(management.get("edits") if isinstance(management, dict) else management):
        if not (isinstance(edit, dict) and str(edit.get("type")).startswith("clear_")):
            raise _refusal("a context edit", edit)


def _check_item(item: object, inline: list[str]) -> None:
    match item:
        case {"type": "message" | "agent_message", "content": content}:
            _check_content(content, inline)
        case {"role": _, "content": content, **rest} if "type" not in rest:
            _check_content(content, inline)
        case {"type": "function_call_output" | "custom_tool_call_output", "output": content}:
            _check_content(content, inline)
        case {"type": "additional_tools" | "tool_search_output", "tools": tools}:
            _check_tools(tools)
        case {"type": "configuration_update", **rest} if rest.keys() <= {"id", "reasoning"}:
            pass
        case {"type": str(kind)} if kind in _PLAIN_ITEMS:
            pass
        case _:
            raise _refusal("an input", item)


def _check_content(content: object, inline: list[str]) -> None:
    for part in _as_list(content):
        match part:
            # Some servers fetch an address that they find in a part, whatever its type says.
            case {"type": str(kind)} if kind in _TEXT_PARTS and not _refers_elsewhere(part):
                pass
            case {"type": "tool_result"} if not _refers_elsewhere(part):
                _check_content(part.get("content"), inline)
            case {"type": "image" | "document", "source": {"type": "base64" | "text", "data": str(data)}} if (
                not _refers_elsewhere(part) and not _refers_elsewhere(part["source"])
            ):
                inline.append(data)
            case {"type": "input_image" | "image_url", "image_url": str(data) | {"url": str(data)}} if (
                data.startswith("data:image/") and not _refers_elsewhere(part, but="image_url")
            ):
                inline.append(data)
            case _:
                raise _refusal("anything but text and inline pictures; this is content", part)


def _refers_elsewhere(part: dict[str, Any], but: str = "") -> bool:
    return not _REFERENCES.isdisjoint(part) and any(part.get(name) for name in _REFERENCES - {but})
