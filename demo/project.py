"""The sample repository, which has a real bug, and the issue that reports it."""

from pathlib import Path

FOLDER = Path(__file__).parent / "sample"
TITLE = "Durations with several units are too short"
BODY = """\
`seconds("1h30m")` gives 1800, so our timeouts fire an hour early.

## Acceptance criteria

- `seconds("1h30m")` is 5400
- Durations with one unit are read as before
"""


def files() -> dict[str, str]:
    paths = (path for path in FOLDER.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(FOLDER)): path.read_text() for path in paths}
