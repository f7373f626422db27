"""The benchmarks are run by hand, so these keep them from falling behind the product unnoticed."""

from importlib import import_module

import pytest

from bench.__main__ import NAMES
from bench.growth import all_probes, commands


@pytest.mark.parametrize("name", NAMES)
def test_each_benchmark_can_be_imported(name):
    assert import_module(f"bench.{name}").measure


def test_every_route_command_and_job_is_timed():
    assert all_probes()


def test_a_command_with_no_probe_is_named(monkeypatch):
    listed = commands.listed()
    monkeypatch.setattr(commands, "listed", lambda: listed | {"untimed"})
    with pytest.raises(LookupError, match="differ in: untimed"):
        all_probes()
