"""Parameters that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

Config = Annotated[
    Path | None,
    Parameter(help="The settings file. Default: ./mergewright.toml, then the user's config folder."),
]
ModeName = Literal["plan-only", "no-push", "draft", "merge"]
