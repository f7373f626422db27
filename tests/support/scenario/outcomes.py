"""What a row can expect of a scenario."""

from policy.engine import scheduling
from policy.engine.budgets import workflow_budget
from policy.engine.decide import wake_at
from policy.engine.scheduling import needs_rescheduling
from policy.forge_state import reporting, routing
from policy.forge_state.refresh import wakes_on
from policy.gates import outcome as gate_outcome
from policy.model.status import needs_person, status_of
from policy.people import controls, family, rights
from policy.stages import plan

REPORTS = ("report_", "reply_", "remove_approval", "request_review", "remind")


def _steps(scenario, wanted):
    return " ".join(filter(wanted, scenario.steps))


def _logins(group):
    return [person.login for person in group]


OUTCOMES = {
    # Where the workflow is.
    "task": lambda s, w: s.task,
    "hold": lambda s, w: s.hold,
    "detail": lambda s, w: w.hold_or_end and w.hold_or_end.detail,
    "evidence": lambda s, w: w.hold_or_end and w.hold_or_end.evidence,
    "status": lambda s, w: status_of(w).value,
    "phase": lambda s, w: w.engine.phase.value,
    "paused": lambda s, w: w.controls.paused_by is not None,
    "needs_person": lambda s, w: needs_person(w),
    "wakes_in": lambda s, w: wake_at(w) and wake_at(w) - s.now,
    "wakes_on": lambda s, w: {topic.name.lower() for topic in wakes_on(w)},
    "routes": lambda s, w: sorted(address.split(" ", 1)[1] for address in routing.routes_to(w)),
    "reschedules": lambda s, w: any(needs_rescheduling(*each) for each in s.changes),
    "stops_batch": lambda s, w: any(family.control_for_later_siblings(*each) for each in s.changes),
    "has_slot": lambda s, w: w.engine.has_slot,
    "has_merge_lock": lambda s, w: w.engine.has_merge_lock,
    # What the last event led to: steps that change something, reads, and reports.
    "did": lambda s, w: _steps(
        s, lambda step: not step.startswith(("read_", "find_", "remove_workspaces", *REPORTS))
    ),
    "read": lambda s, w: _steps(s, lambda step: step.startswith("read_")).replace("read_", ""),
    "reported": lambda s, w: _steps(s, lambda step: step.startswith(REPORTS)).replace("report_", ""),
    "notified": lambda s, w: "report_notice" in s.steps,
    "searched": lambda s, w: "find_duplicates" in s.steps,
    "cleaned_up": lambda s, w: s.steps.count("remove_workspaces"),
    "replies": lambda s, w: s.replies,
    "refusal": lambda s, w: s.refusal,
    "answers": lambda s, w: s.answers,
    # What has happened since the start.
    "tasks": lambda s, w: " ".join(s.tasks),
    "writes": lambda s, w: s.tasks.count("write"),
    "log_reads": lambda s, w: s.log_reads,
    "pushes": lambda s, w: len(s.pushed),
    "timeline": lambda s, w: s.timeline,
    "feedback": lambda s, w: [each.text for each in w.feedback.received],
    "from_outsiders": lambda s, w: [each.text for each in w.feedback.received if each.is_outsider],
    "withheld": lambda s, w: [
        *w.observed.withheld_authors,
        *(["edit"] if w.observed.has_withheld_edit else []),
    ],
    "answered_in": lambda s, w: s.answered_in,
    "feedback_text": lambda s, w: "\n".join(
        f"{each.location or ''} {each.text}" for each in w.feedback.received
    ),
    "children": lambda s, w: [child.key for child in w.children],
    # The work.
    "work": lambda s, w: _request(w) and _request(w).cause.value,
    "failures": lambda s, w: _request(w) and [each.name for each in _request(w).failures],
    "conflicts": lambda s, w: _request(w) and _request(w).conflict and list(_request(w).conflict.paths),
    "revision": lambda s, w: w.revision and w.revision.number,
    "revision_cause": lambda s, w: w.revision.cause.value,
    "parents": lambda s, w: [s.pushed.index(each) if each in s.pushed else "base" for each in _parents(w)],
    "mode": lambda s, w: w.controls.mode and w.controls.mode.value,
    "branch": lambda s, w: w.subject.branch,
    "on_latest_base": lambda s, w: w.base.commit == s.facts.base_head,
    "kind": lambda s, w: plan.proposed_brief(w).kind,
    "criteria": lambda s, w: list(w.brief.criteria),
    "title": lambda s, w: w.brief.title,
    "changes": lambda s, w: [(each.by, each.was, each.now) for each in w.brief.changes],
    "review_criteria": lambda s, w: list(gate_outcome.review_criteria(w).values()),
    "flags": lambda s, w: [
        (flag.message, said and said.verdict) for flag, said in gate_outcome.answered_flags(w)
    ],
    "paths_to_approve": lambda s, w: gate_outcome.paths_to_approve(w),
    "planning_seconds": lambda s, w: plan.seconds_left(w),
    "adopted": lambda s, w: w.publication.has_adopted_commits,
    "budget": lambda s, w: workflow_budget(w).usd,
    "budget_requests": lambda s, w: workflow_budget(w).requests,
    "allowed": lambda s, w: set(controls.allowed(w)),
    "merge_requesters": lambda s, w: [_logins(group) for group in rights.merge_requesters(w, s.now)],
    "push_requesters": lambda s, w: _logins(rights.push_requesters(w)),
    # The forge.
    "review_requested": lambda s, w: w.reported.review_request is not None,
    "reminders": lambda s, w: s.reminders,
    "unreviewed": lambda s, w: scheduling.counts_as_unreviewed(w),
    "label": lambda s, w: w.reported.label,
    "check": lambda s, w: w.reported.check and w.reported.check[1],
    "draft": lambda s, w: s.pull.draft,
    "queued": lambda s, w: s.pull.queued,
    "resolvable": lambda s, w: [each.id for each in s.threads if reporting.is_thread_addressed(w, each)],
    "storage_key": lambda s, w: routing.storage_key_of(w.subject),
    "merged": lambda s, w: w.merging.merge_commit is not None,
    "merge_method": lambda s, w: s.merged_by,
    "issue": lambda s, w: s.facts.issue_state,
    "issue_labels": lambda s, w: set(s.facts.issue_labels),
}
"""The parts of an outcome that a row can expect. `parents` names a pushed commit by its place, from 0."""


def _request(w):
    return w.implementation.work_request


def _parents(w):
    return (_request(w) or w.revision).tree_ref.parents
