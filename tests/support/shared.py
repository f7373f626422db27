"""Recordings made by others stay outside the repository and are read in place."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
DATA = ROOT.parent / "shared" / "data"


def shared_data(folder):
    if not (DATA / folder).exists():
        pytest.skip(f"the recordings in ../shared/data/{folder} are not on this machine")
    return DATA / folder
