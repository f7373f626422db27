"""What can happen in a row: results of tasks, events on the forge, and what people say."""

from dataclasses import replace
from functools import wraps

from policy.engine import retries
from policy.engine.decide import after_claim, wake_at
from policy.errors import Refused
from policy.forge_state import consent, renames
from policy.gates import outcome as gate_outcome
from policy.gates import reproductions
from policy.model.diff import LeftOut
from policy.model.events import Topic, text_revision
from policy.model.evidence import CommandRun, GateState
from policy.model.forge import (
    APPROVED_LABEL,
    BranchRules,
    Comment,
    Edit,
    LabelEvent,
    Mergeability,
    Person,
    Review,
    ReviewThread,
)
from policy.model.holds import Hold, Reason
from policy.model.request import Parent
from policy.model.results import Amendment, CriterionVerdict, Finding, Reply, ReviewResult, WorkResult
from policy.model.revision import Baseline
from policy.model.stage_state import Brief
from policy.model.workflow import Workflow
from policy.people import checkpoints, controls
from policy.people.commands import with_click
from policy.people.controls import Control
from policy.people.issue_changes import with_edit
from policy.stages import accept, await_ci, implement, plan, prepare, publish
from policy.stages.review import with_judgement
from tests.support import builders
from tests.support.builders import BASE, NOW, PLAN
from tests.support.scenario.driver import (
    ISSUE,
    MAINTAINER,
    PULL,
    STRANGER,
    Scenario,
    a_patch,
    a_pull,
    field_names,
    sha,
    take_keys,
)


def event(function):
    """Make `function(scenario, ...)` an event, which a row writes without the scenario."""

    @wraps(function)
    def bind(*arguments, **named):
        return lambda scenario: function(scenario, *arguments, **named)

    return bind


# Events that move the scenario on.


@event
def reach(s, point):
    """Let all go well until the task or step `point` is next, or until the hold of that name."""
    s.stop_before = point
    for _ in range(50):
        s.settle()
        task, hold = s.task, s.hold
        if point in (task, hold, s.workflow.engine.step):
            return
        assert task or hold == "ci_running", f"{point} is out of reach from {s.describe()}"
        GOES_WELL[task or hold](s)
    raise AssertionError(f"{point} never came")


@event
def wait(s, seconds):
    """Each timer on the way fires."""
    until = s.now - 1 + seconds
    s.settle()
    while (at := wake_at(s.workflow)) is not None and at <= until:
        s.now = max(at, s.now)
        s.settle()
    s.now = until


@event
def repeat(s, times, *events):
    for each in events * times:
        s.play(each)


@event
def together(s, *events):
    """The workflow wakes only after the last."""
    for each in events:
        each(s)


@event
def no_webhook(s, inner):
    """The event happens on the forge, and nothing tells of it."""
    s.is_silent = True
    inner(s)
    s.is_silent = False


@event
def change(s, **facts):
    """Facts or branch rules change, with no webhook."""
    s.rules = replace(s.rules, **take_keys(field_names(BranchRules), facts))
    s.facts = replace(s.facts, **facts)


@event
def webhook(s, topic):
    s.notify(Topic[topic.upper()])


# Results of tasks.


def _review(criteria, verdict, blocker=None, minor=None, path="durations.py", line=14):
    """`verdict` is for the last criterion; the others are met."""
    said = {**dict.fromkeys(criteria, "met"), max(criteria, default=0): verdict}
    findings = [
        Finding(severity=kind, message=text)
        for kind, text in (("blocker", blocker), ("minor", minor))
        if text
    ]
    verdicts = [
        CriterionVerdict(id=id, verdict=each, evidence="Seen.", path=path, line=line)
        for id, each in said.items()
    ]
    return ReviewResult(findings=findings, criteria=verdicts)


def _with_evidence(w, **evidence):
    return implement.add_evidence(w.revision, lambda revision: replace(revision, **evidence))(w)


def _reproduced(claims, exits):
    runs = [CommandRun(name="finding", exit_code=code, output="") for code in exits or ()]
    return tuple(each if each.mark else reproductions.marked(each, *runs) for each in claims)


def _with_judgement(w, by, result, exits):
    """With `exits`, each finding has a command, which exits so on the revision and on the base."""
    findings = tuple(each.model_copy(update={"command": exits and "./check"}) for each in result.findings)
    result = result.model_copy(update={"findings": findings})
    claims = _reproduced(reproductions.to_reproduce(by, result), exits)
    return replace(w, revision=with_judgement(w.revision, by, result, claims))


def _gates(states, path=None):
    findings = (Finding(severity="blocker", message="Here.", path=path),)
    return tuple(
        builders.gate(
            name.replace("_", "-"), GateState(state), findings=() if state == "passed" else findings
        )
        for name, state in states.items()
        if state
    )


@event
def briefed(s, *criteria):
    """The brief comes from elsewhere than a plan."""
    brief = Brief(title="Mend it", kind="fix", summary="", criteria=criteria, paths=("durations.py",))
    s.workflow = replace(s.workflow, brief=brief)


@event
def prepared(s):
    s.finish("prepare", lambda w: w.with_preparation(baseline=Baseline(commit=w.base.commit, runs=())))


@event
def planned(s, seconds=0, **values):
    written = PLAN.model_copy(update=values)
    s.finish("plan", lambda w: plan.with_plan(w, written, len(w.feedback.received)), seconds)


@event
def plan_reviewed(s, verdict="met", seconds=0, **findings):
    s.finish("review_plan", lambda w: w.with_planning(review=_review([1], verdict, **findings)), seconds)


@event
def written(
    s, *, changed=True, paths=("durations.py",), replies=(), escape=None, seconds=0, title=None, amend=()
):
    work = WorkResult(
        title=title,
        amendments=[Amendment(id=id, text=text) for id, text in dict(amend).items()],
        summary="Done.",
        replies=[Reply(thread=id, text=text) for id, text in dict(replies).items()],
    )
    left_out = (LeftOut(escape, "a nested repository", is_escape=True),) if escape else ()

    def record(w):
        tree = sha("tree", s.next_id()) if changed else w.implementation.work_request.tree_ref.tree
        return implement.with_work(w, work, tree, a_patch(tree, paths), left_out, len(w.feedback.received))

    s.finish("write", record, seconds)


@event
def gated(s, path=None, **states):
    """The gates' states by name; `tests` passes unless it is named. Those that object, object to `path`."""
    results = _gates({"secrets": "passed", "tests": "passed", **states}, path)
    s.finish("gates", lambda w: _with_evidence(w, gates=results))


@event
def commands_ran(s, **states):
    verdict = await_ci.ci_verdict(s.workflow, s.now)
    s.finish("reproduce_ci", lambda w: await_ci.with_reproduction(w, verdict, _gates(states)))


@event
def agent_tests(s, verdict="met", *, exits=None, earlier_exits=(0, 0), **findings):
    """`earlier_exits` is for the commands of earlier revisions' blockers, which run again first."""

    def record(w):
        w = _with_evidence(w, reproductions=_reproduced(w.revision.reproductions, earlier_exits))
        return _with_judgement(w, "tester", _review(w.criteria, verdict, **findings), exits)

    s.finish("test", record)


@event
def agent_reviews(s, verdict="met", *, exits=None, **findings):
    def record(w):
        result = _review(gate_outcome.review_criteria(w), verdict, **findings)
        return _with_judgement(w, "reviewer", result, exits)

    s.finish("review", record)


@event
def agent_verifies(s, verdict="met", tests="passed", **more):
    """None: the verifier was not asked. The merged tree has one file, durations.py, of 20 lines."""

    def record(w):
        result = verdict and _review(w.criteria, verdict, **more)
        return accept.with_verdict(w, _gates({"tests": tests}), result, {"durations.py": 20})

    s.finish("accept", record)


@event
def agent_fails(s, error="It crashed.", seconds=0, *, with_edits=False):
    if with_edits:
        s.workflow = implement.with_draft(s.workflow, sha("draft"))
    s.workflow = retries.after_task(s.workflow, seconds).with_counters(last_error=error)


@event
def task_stops(s, reason, seconds=None):
    """For a cause that is not the agent's doing. With `seconds`, the hold lifts by itself."""
    hold = Hold(Reason(reason), until=seconds and s.now + seconds)
    s.workflow = retries.refund_attempt(retries.after_task(s.workflow, 0), hold)


@event
def task_errs(s, error):
    step = s.workflow.task.step
    s.workflow = s.after_error(retries.refund_attempt(retries.after_task(s.workflow, 0), None), step, error)


@event
def step_runs(s):
    """The step that is next is performed, and the workflow has yet to decide what follows."""
    s.perform(s.workflow.engine.step)


@event
def step_stops(s, reason):
    """The step that is next finds a cause to hold the workflow."""
    s.workflow = s.workflow.stopped_by(Hold(Reason(reason)))


@event
def claimed_anew(s):
    """Another worker takes the workflow, which may be in the middle of a step."""
    s.workflow = after_claim(s.workflow)


@event
def worker_lost(s):
    s.workflow = retries.after_lost_worker(s.workflow)


@event
def model_busy(s, retry_after=None, was_served=False):
    s.workflow = retries.after_busy_model(
        retries.after_task(s.workflow, 0), "429", retry_after, s.now, was_served=was_served
    )


# Events on the forge.


@event
def ci(s, state, name="ci", *, push=-1, after=10, **check):
    """A new attempt of a check ends in `state`, on the commit of that push, `after` some seconds."""
    s.now += after
    attempt = builders.check(name, state, id=str(s.next_id()), **check)
    s.checks.setdefault(s.pushed[push], {})[name] = attempt
    s.notify(Topic.CI)


@event
def ci_fails_twice(s, log="an assertion", name="ci"):
    s.facts.log = log
    repeat(2, ci("failed", name))(s)


@event
def base_moves(s, *, conflicts=False, rewritten=False):
    s.facts = replace(
        s.facts, base_head=sha(s.next_id()), base_conflicts=conflicts, base_is_rewritten=rewritten
    )
    s.notify(Topic.BASE)


@event
def person_pushes(s, paths=("theirs.txt",), *, force=False):
    """With no `paths`, the patch stays the same."""
    s.is_force_pushed, s.their_paths = force, paths
    s.move_branch(sha(s.next_id()))
    s.notify(Topic.PULL)


@event
def pull_lags(s):
    """The forge still shows the pull request's previous head."""
    s.workflow = publish.with_pull(s.workflow, replace(s.pull, head=s.pushed[-2]))


@event
def branch_deleted(s):
    s.branch_head = None


@event
def push_lands_unrecorded(s):
    s.move_branch(s.workflow.publication.unconfirmed_pushes[-1])
    s.notify(Topic.PULL)


@event
def pull_exists(s, *, old_comment=None):
    """An earlier workflow left a pull request open on the branch."""
    s.pull = a_pull(s.branch_head, draft=True)
    if old_comment:
        s.comments[PULL].append(
            Comment(id=s.next_id(), author=Person(MAINTAINER), body=old_comment, at=NOW - 9)
        )


@event
def branch_inherited(s, *, is_open, last="unchanged"):
    """The branch was there at the start. The `last` workflow is "unchanged", "moved" since, "adopted" or None."""
    earlier = last and s.workflow.with_publication(
        has_adopted_commits=last == "adopted", pushed=BASE if last == "moved" else None
    )
    s.workflow = prepare.with_existing_branch(s.workflow, earlier, is_open=is_open, is_abandoned=not is_open)


@event
def pull_becomes(s, *, labels=None, mergeability=None, **values):
    s.pull = replace(
        s.pull,
        labels=s.pull.labels if labels is None else frozenset(labels),
        mergeability=Mergeability(mergeability or s.pull.mergeability),
        **values,
    )
    s.notify(Topic.PULL)


@event
def pull_merged(s):
    s.land()
    s.notify(Topic.PULL)


@event
def ejected(s, *checks):
    s.facts.queue_checks = tuple(replace(each, id=str(s.next_id())) for each in checks)
    pull_becomes(queued=False)(s)
    wait(32)(s)


@event
def issue_becomes(s, state="open", *, labels=None, **facts):
    labels = s.facts.issue_labels if labels is None else tuple(labels)
    s.facts = replace(s.facts, issue_state=state, issue_labels=labels, **facts)
    s.notify(Topic.ISSUE)


@event
def issue_edited(s, body, *editors):
    people, trusted = [Person(each) for each in editors], STRANGER not in editors
    s.issue_body, s.edits = body, [*s.edits, *(Edit(editor=each, at=s.now) for each in people)]
    if not s.is_silent:
        revision = text_revision(s.workflow.request.title, body)
        s.workflow = with_edit(s.workflow, revision, s.issue(body), people, trusted)


@event
def approval_label(s, seconds_ago=0):
    s.labelling = LabelEvent(id="1", actor=Person(MAINTAINER), at=s.now - seconds_ago)
    issue_becomes(labels=(*s.facts.issue_labels, APPROVED_LABEL))(s)


@event
def renamed(s, *, repository=None, base_branch=None):
    if repository:
        s.workflow = renames.with_name(s.workflow, 7, repository)
    if base_branch:
        s.pull = s.pull and replace(s.pull, base=base_branch)
        s.workflow = renames.with_base_branch(s.workflow, base_branch)


# What people say.


@event
def comment(s, text, *, by=MAINTAINER, on=ISSUE, **more):
    s.comments[on].append(Comment(id=s.next_id(), author=_person(by), body=text, at=s.now, **more))
    s.notify(Topic.COMMENTS if "/ai" in text else Topic.PLAIN_COMMENT)


def _person(login):
    return Person(login, is_bot=login.endswith("[bot]"))


@event
def first_comment_edited(s, text):
    """On the issue, and in each thread."""

    def edited(said):
        return [*(replace(each, body=text, changed_at=s.now) for each in said[:1]), *said[1:]]

    s.comments[ISSUE] = edited(s.comments[ISSUE])
    s.threads = [replace(each, comments=tuple(edited(each.comments))) for each in s.threads]
    s.notify(Topic.PLAIN_COMMENT | Topic.REVIEWS)


@event
def review(s, verdict, text="", *, by="colleague", by_id=None, push=-1):
    """It is of the commit of that push. With None, the forge names no commit."""
    author, commit = Person(by, id=by_id), None if push is None else s.pushed[push]
    s.reviews.append(Review(id=s.next_id(), author=author, verdict=verdict, body=text, commit=commit))
    s.notify(Topic.REVIEWS)


@event
def thread(s, id, *texts, by="colleague", resolved=False, seconds_ago=0):
    """Comments are added to a review thread, which may be new."""
    earlier = [each for thread in s.threads if thread.id == id for each in thread.comments]
    said = [Comment(id=s.next_id(), author=_person(by), body=text, at=s.now - seconds_ago) for text in texts]
    new = ReviewThread(id=id, path="durations.py", line=14, resolved=resolved, comments=(*earlier, *said))
    s.threads = [*(each for each in s.threads if each.id != id), new]
    s.notify(Topic.REVIEWS)


def _unless_refused(s, change):
    try:
        s.workflow = change(s.workflow)
    except Refused as refusal:
        s.refusal = str(refusal)


@event
def control(s, name, argument="", *, by=MAINTAINER, shown="current"):
    """From the page, the API or the command line. `shown` is "current", "nothing" or "another" plan or revision."""
    names = {"current": consent.consent_target(s.workflow).ids[:1], "nothing": (), "another": ("0" * 12,)}[
        shown
    ]
    asked = Control(name, by, argument, by_operator=by == "operator", shown=names)
    _unless_refused(s, lambda w: controls.apply(w, asked))


@event
def click(s, name, *, push=-1):
    _unless_refused(s, lambda w: with_click(w, Control(name, MAINTAINER), s.pushed[push]))


@event
def cancel_round(s, back_to, feedback=""):
    """Back to the first end of the task `back_to`."""
    _unless_refused(
        s,
        lambda w: checkpoints.cancel_round(
            w, s.checkpoints[back_to], Control("feedback", MAINTAINER, feedback)
        ),
    )


@event
def fork(s, at, feedback=""):
    """The scenario goes on with a fork from the first end of the task `at`."""
    source, s.tasks = s.workflow, []
    subject = replace(source.subject, branch="ai/fork")
    new = Workflow(
        id="fork", created_at=s.now, request=source.request, subject=subject, parent=Parent("fork", source.id)
    )
    _unless_refused(
        s, lambda _: checkpoints.start_fork(checkpoints.fork(new, s.checkpoints[at], source), feedback)
    )


def played(*events, **facts):
    """For tests of functions that take a whole workflow."""
    scenario = Scenario(**facts)
    for each in events:
        scenario.play(each)
    return scenario.workflow


GOES_WELL = {
    "prepare": prepared(),
    "plan": planned(),
    "review_plan": plan_reviewed(),
    "write": written(),
    "gates": gated(),
    "test": agent_tests(),
    "review": agent_reviews(),
    "ci_running": ci("passed"),
    "accept": agent_verifies(),
}
