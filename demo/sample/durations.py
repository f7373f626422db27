"""Reads durations such as 90s or 1h30m."""

import re

UNITS = {"h": 3600, "m": 60, "s": 1}


def seconds(text):
    parts = re.findall(r"(\d+)([hms])", text)
    if not parts:
        raise ValueError(f"not a duration: {text!r}")
    total = 0
    for number, unit in parts:
        total = int(number) * UNITS[unit]
    return total
