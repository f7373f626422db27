"""Turns the HTML tags that a person only speaks of into text, so that none swallows what follows it."""

import re
from collections import defaultdict

NEVER_SHOWN = {"audio", "datalist", "noscript", "object", "rp", "svg", "video"}
"""Between its two tags, what such an element holds is not text on the page."""
VOID = {"area", "br", "col", "hr", "img", "input", "wbr"}

_FILTERED = {"iframe", "noembed", "noframes", "plaintext", "script", "style", "textarea", "title", "xmp"}
"""GitHub Flavored Markdown shows these as they were typed."""
_ALWAYS_TEXT = {*_FILTERED, "canvas", "dialog", "math", "select", "template"}
"""Some forge shows what these hold, though a browser would not."""
_TAG = re.compile(r"<(/?)([A-Za-z][A-Za-z0-9-]*+)(?=[\s/>])([^<>]*+)")
_HIDDEN = re.compile(r"\shidden\b", re.IGNORECASE)
_HIDING_STYLE = re.compile(
    r"display:none|visibility:(?:hidden|collapse)|color:transparent|(?:font-size|opacity):0(?!\.0?[1-9])"
)


def is_hiding_style(style: str) -> bool:
    return bool(_HIDING_STYLE.search("".join(style.lower().split())))


def spoken_of(html: str) -> list[re.Match[str]]:
    """The tags that would hide their content and are never closed, and those that are always text."""
    found, still_open = [], defaultdict[str, list[re.Match[str]]](list)
    for tag in _TAG.finditer(html):
        name = tag[2].lower()
        if name in _ALWAYS_TEXT:
            found.append(tag)
        elif tag[1]:
            del still_open[name][-1:]
        elif name not in VOID:
            still_open[name].append(tag)
    found += (
        tag
        for name, tags in still_open.items()
        for tag in tags
        if name in NEVER_SHOWN or _HIDDEN.search(tag[3]) or is_hiding_style(tag[3])
    )
    return sorted(found, key=lambda tag: tag.start())


def as_text(html: str) -> str:
    parts: list[str] = []
    end = 0
    for tag in spoken_of(html):
        # No forge shows the attributes of the others, so an unknown tag takes them, and the sanitizer drops it.
        ending = "" if tag[2].lower() in _FILTERED else "&gt;<unknown"
        parts += (html[end : tag.start()], f"&lt;{tag[1]}{tag[2]}{ending}")
        end = tag.end(2)
    return "".join(parts) + html[end:]
