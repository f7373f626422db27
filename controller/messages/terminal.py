"""Says why a local run stopped. Nobody can resume such a run, so there is no advice on controls."""

import textwrap

from controller.messages.advice import ADVICE, detail
from policy.model.holds import End, Hold, Reason
from policy.model.workflow import Workflow, require
from policy.text.characters import printable

SHOWN_LINES = 40
_CAUSES = {
    Reason.BLOCKED_HOST: "The sandbox refused a host; allow it under [[registries]] in mergewright.toml: ",
    Reason.RESOURCE_LIMIT: "It ran into a limit; raise this setting in mergewright.toml: ",
}


def why_stopped(workflow: Workflow) -> str:
    stop = require(workflow.hold_or_end)
    return f"{ADVICE[stop.reason][0]}. {cause_of(stop)}\n{tail_of(stop.evidence)}".rstrip()


def cause_of(stop: Hold | End) -> str:
    return printable(_CAUSES[stop.reason] + stop.detail if stop.reason in _CAUSES else detail(stop))


def tail_of(output: str) -> str:
    return textwrap.indent(printable("\n".join(output.splitlines()[-SHOWN_LINES:])), "    ")
