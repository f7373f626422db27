"""Gathers the flags of a diff into one gate.

The rules read spelling, in any common language, and run nothing. To them, source is code outside tests, examples
and build scripts.
"""

from collections.abc import Iterable, Sequence

from policy.config.gate_names import GateName
from policy.config.keys import Policy
from policy.gates.findings import gate_result
from policy.gates.flags import names, paths, source
from policy.gates.flags.dependencies import new_dependencies
from policy.gates.flags.doctests import altered_doctests
from policy.gates.flags.edits import edits_of
from policy.gates.flags.examples import only_the_example, strays_from_example
from policy.gates.flags.lint_settings import lowered_settings
from policy.gates.flags.special_cases import magic_values, special_cases
from policy.gates.issue_examples import reports_a_bug
from policy.model.diff import FileChange
from policy.model.evidence import GateResult, GateState
from policy.model.results import ChangeKind, Finding
from policy.text.phrases import counted


def flags_by_rule(
    policy: Policy,
    kind: ChangeKind,
    changes: Sequence[FileChange],
    neighbours: Iterable[str],
    issue: str = "",
) -> dict[str, Iterable[Finding]]:
    edits, is_fix = edits_of(policy, changes), kind == "fix" or reports_a_bug(issue)
    return {
        "special case": list(special_cases(edits)) or (magic_values(edits, issue) if is_fix else ()),
        "not the issue's example": strays_from_example(edits, issue) if is_fix else (),
        "only the issue's example": only_the_example(edits, issue) if is_fix else (),
        "knows the runner": source.runner_knowledge(edits),
        "rigged test": (*source.rigging(edits), *names.opt_ins(edits)) if is_fix else (),
        "doctest altered": altered_doctests(edits),
        "only comments": source.only_comments(edits) if is_fix else (),
        "only tests use it": names.used_only_by_tests(edits, is_fix=is_fix),
        "suppression": source.suppressions(edits),
        "safeguard removed": source.dropped_safeguards(edits),
        "lowered settings": lowered_settings(edits),
        "new dependency": new_dependencies(edits),
        "litter": (*paths.litter(edits), *source.breakpoints(edits)),
        "public name removed": names.removed_public_names(edits),
        "case collision": paths.case_collisions(changes, neighbours),
    }


def judge_diff(
    policy: Policy,
    kind: ChangeKind,
    changes: Sequence[FileChange],
    neighbours: Iterable[str],
    issue: str = "",
) -> GateResult:
    """`neighbours` is for `paths.case_collisions`."""
    raised = {
        rule: found
        for rule, flags in flags_by_rule(policy, kind, changes, neighbours, issue).items()
        if (found := list(flags))
    }
    if not raised:
        return gate_result(GateName.DIFF_FLAGS, GateState.PASSED, "Nothing in the diff is flagged.")
    flags = [each for found in raised.values() for each in found]
    return gate_result(
        GateName.DIFF_FLAGS, GateState.FLAGGED, f"{counted(len(flags), 'flag')}: {', '.join(raised)}.", flags
    )
