"""Runs a workflow after each event, until it waits or starts a task. A later event gives that task's result."""

from dataclasses import dataclass, field, fields, replace
from hashlib import sha1

from policy.ci import verdict as ci_rules
from policy.ci.definition import read_definition
from policy.ci.logs import LogExcerpt
from policy.config.keys import Mode, Policy
from policy.engine import retries
from policy.engine.decide import advance, after_step, stop_note
from policy.engine.scheduling import granted
from policy.forge_state import consent, reporting
from policy.forge_state.refresh import with_events
from policy.model.diff import DiffStats
from policy.model.events import Topic, text_revision
from policy.model.forge import (
    APPROVED_LABEL,
    READY_LABEL,
    BranchRules,
    Conversation,
    Enqueued,
    Issue,
    Mergeability,
    Merged,
    MergeRefused,
    Person,
    Pull,
)
from policy.model.forge_state import BaseHead, Notice, ReviewRequest
from policy.model.holds import End, Hold, Reason
from policy.model.pull_review import ReviewOutcome
from policy.model.request import Request, Subject
from policy.model.revision import Cause, PatchSummary, TreeRef
from policy.model.status import state_label
from policy.model.steps import Step
from policy.people import comments, reviews, vouching
from policy.people.commands import with_approval_label
from policy.people.issue_changes import with_issue
from policy.stages import (
    adopt,
    await_ci,
    checkout,
    duplicates,
    implement,
    merge,
    prepare,
    publish,
    pull_review,
    split,
    sync,
)
from tests.support import builders
from tests.support.builders import BASE, NOW

MAINTAINER = "maintainer"
STRANGER = "stranger"
ISSUE, PULL = Conversation("issue", 1), Conversation("pull", 2)


@dataclass(kw_only=True)
class Facts:
    """What is true outside the workflow.

    `Scenario` also takes the fields of `Policy`, `Request`, `Subject` or `BranchRules`.
    """

    issue_state: str = "open"  # Or "closed", or "deleted".
    issue_labels: tuple = (READY_LABEL,)
    confidential: bool = False
    blockers: tuple = ()
    duplicates: tuple = ()
    ci_files: dict = field(default_factory=lambda: {".github/workflows/ci.yml": "on: pull_request"})
    repository_methods: tuple = ("squash", "merge", "rebase")
    branches: tuple = ("main", "release/1.x")
    base_head: str = BASE
    base_conflicts: bool = False
    base_is_rewritten: bool = False
    base_checks: tuple = ()
    queue_checks: tuple = ()
    log: str | None = "an assertion"  # What a failed job's log blames; None if the log cannot be read.
    log_cause: str = "code"
    can_rerun: bool = True
    merge_refusal: str | None = None  # The kind of the forge's refusal.
    slot_is_free: bool = True
    merge_lock_is_free: bool = True
    errors: dict = field(default_factory=dict)  # By step; `after_error` has the kinds.
    retry_after: float | None = None


def sha(*parts):
    return sha1(repr(parts).encode()).hexdigest()


def a_patch(patch, paths=("durations.py",)):
    return PatchSummary(id=patch, paths=tuple(paths), stats=DiffStats(files=len(paths)))


def take_keys(names, values):
    return {name: values.pop(name) for name in list(values) if name in names}


def field_names(dataclass_):
    return {each.name for each in fields(dataclass_)}


class Scenario:
    """A workflow and its surroundings. Each `_step` method stands in for the controller's effect of that name."""

    def __init__(self, *, mode="merge", asked_mode=None, parent=None, **facts):
        self.policy = {"mode": mode, **take_keys(Policy.model_fields, facts)}
        self.rules = BranchRules(**take_keys(field_names(BranchRules), facts))
        new = builders.admitted()
        request = replace(
            new.request, mode=asked_mode and Mode(asked_mode), **take_keys(field_names(Request), facts)
        )
        self.workflow = replace(
            new,
            parent=parent,
            request=request,
            subject=replace(new.subject, **take_keys(field_names(Subject), facts)),
        )
        self.recorded, self.facts, self.now = self.workflow, Facts(**facts), NOW
        self.pull = self.branch_head = self.labelling = None
        self.stop_before = self.refusal = self.merged_by = None
        self.comments, self.reviews, self.threads, self.checks = {ISSUE: [], PULL: []}, [], [], {}
        self.is_force_pushed, self.their_paths, self.is_silent = False, (), False
        self.steps, self.tasks, self.replies, self.answers, self.timeline = [], [], [], [], []
        self.reminders = 0
        self.issue_body, self.edits, self.answered_in = "", [], []
        self.workflow = self.workflow.with_observed(text_revision=text_revision(request.title, ""))
        self.pushed, self.checkpoints, self.last_id, self.log_reads = [], {}, 0, 0

    def play(self, event):
        self.steps, self.replies, self.answers, self.refusal, self.stop_before = [], [], [], None, None
        self.now, self.changes = self.now + 1, []
        event(self)
        self.settle()

    def next_id(self):
        self.last_id += 1
        return self.last_id

    def notify(self, topics):
        """A webhook arrives, unless it is being lost."""
        if not self.is_silent:
            self.workflow = with_events(self.workflow, topics)

    def settle(self):
        for _ in range(200):
            before, now = self.recorded, advance(self.workflow, self.now)
            step = now.engine.step
            self.changes.append((before, now))
            self.timeline += [note.title for note in (*now.notes, stop_note(before, now)) if note]
            self.workflow = self.recorded = replace(now, notes=())
            if now.task and now.task != before.task:
                self.tasks.append(now.task.step.value)
            is_free = {"queued": self.facts.slot_is_free, "merge_turn": self.facts.merge_lock_is_free}
            if is_free.get(now.reason):
                self.workflow = granted(self.workflow)
            elif step is None or step == self.stop_before:
                return
            else:
                self.perform(step)
        raise AssertionError(f"the workflow never rests: {self.steps[-8:]}")

    def perform(self, step):
        self.steps.append(step.value)

        def update(w):
            if error := self.facts.errors.get(step):
                return self.after_error(w, step, error)
            return getattr(self, f"_{step.value}")(retries.after_step_succeeded(w, step))

        self.workflow = after_step(
            self.workflow, self.recorded, retries.unless_doubted(step, update, self.now)
        )

    def after_error(self, workflow, step, error):
        if error == "limit":
            return retries.after_rate_limit(workflow, step, self.facts.retry_after or 0, self.now)
        if error in ("outage", "disk"):
            hold = Hold(Reason.DISK_FULL if error == "disk" else Reason.FORGE_UNAVAILABLE, "502")
            return retries.after_transient_error(workflow, step, hold, self.facts.retry_after, self.now)
        end = End(Reason.FORGE_ERROR, "The repository is archived." if error == "archived" else "422")
        return retries.after_refusal(workflow, step, end, self.now, is_not_found=error == "gone")

    def end_task(self, step, seconds=0):
        """The workflow without its task, which must be the one that the row expects."""
        assert self.task == step, f"expected the task {step}, not {self.describe()}"
        return retries.after_task(self.workflow, seconds)

    def finish(self, step, change, seconds=0):
        workflow = retries.after_step_succeeded(self.end_task(step, seconds), Step(step))
        self.workflow = retries.after_task_succeeded(change(workflow))
        self.checkpoints.setdefault(step, self.workflow)

    @property
    def task(self):
        return self.workflow.task and self.workflow.task.step.value

    @property
    def hold(self):
        """The reason why the workflow waits or has ended."""
        return self.workflow.reason and self.workflow.reason.value

    def describe(self):
        return f"task {self.task}, hold {self.hold}, after {self.steps}"

    # Reads.

    def issue(self, body=""):
        facts = self.facts
        return Issue(
            number=1,
            title=self.workflow.request.title,
            body=body,
            author=Person(STRANGER if self.workflow.request.from_stranger else MAINTAINER),
            open=facts.issue_state == "open",
            labels=frozenset(facts.issue_labels),
            url="https://forge.example/acme/app/issues/1",
            confidential=facts.confidential,
        )

    def _read(self, w, topic, change):
        return consent.mark_read_since_push(change(w.mark_read(topic)), topic)

    def _read_issue(self, w):
        issue = None if self.facts.issue_state == "deleted" else self.issue()
        blockers = () if w.base else self.facts.blockers
        w = self._read(w, Topic.ISSUE, lambda w: with_issue(w, issue, blockers))
        return with_approval_label(w, self.labelling) if issue and APPROVED_LABEL in issue.labels else w

    def _read_comments(self, w):
        def read(w):
            for conversation in w.conversations:
                said = self.comments[conversation]
                new = comments.unread(w, conversation, said)
                is_needed = comments.needs_issue(w, new, _trusted(said))
                issue = self.issue(self.issue_body)
                edit = vouching.edited_issue(w, issue, self.edits) if is_needed else None
                w = comments.with_comments(w, conversation, said, _trusted(said), edit)
            return w

        return self._read(w, Topic.COMMENTS, read)

    def _read_pull(self, w):
        return self._read(w, Topic.PULL, lambda w: publish.with_pull(w, self.pull))

    def _read_reviews(self, w):
        trusted = _trusted([*self.reviews, *(each for thread in self.threads for each in thread.comments)])
        return self._read(
            w, Topic.REVIEWS, lambda w: reviews.with_reviews(w, self.reviews, self.threads, trusted)
        )

    def _read_rules(self, w):
        return self._read(w, Topic.RULES, lambda w: w.with_observed(rules=self.rules))

    def _read_base(self, w):
        if self.is_base_rewritten(w):
            return sync.base_rewritten(w)
        behind = self.facts.base_head != w.revision.tree_ref.merge_base
        base = BaseHead(
            commit=self.facts.base_head, behind=behind, conflicts=behind and self.facts.base_conflicts
        )
        return self._read(w, Topic.BASE, lambda w: w.with_observed(base_head=base))

    def is_base_rewritten(self, w):
        return self.facts.base_is_rewritten and self.facts.base_head != w.revision.tree_ref.merge_base

    def _read_ci(self, w):
        record = w.ci
        checks = list(self.checks.get(record.commit, {}).values())
        on_base = (
            self.facts.base_checks if ci_rules.wants_base_checks(record, w.observed.rules, checks) else None
        )
        if record.definition is None:
            files = {path: text.encode() for path, text in self.facts.ci_files.items()}
            w = await_ci.with_definition(w, read_definition(list(files), files, await_ci.push_of(w)))
        return await_ci.with_checks(w, checks, on_base, self.now)

    def failed_jobs(self, w):
        verdict = await_ci.ci_verdict(w, self.now)
        if verdict.allows_merge:
            return merge.failed_queue_jobs(w)
        return [check for check in verdict.checks if check.is_job]

    def _read_logs(self, w):
        self.log_reads += 1
        jobs, log = self.failed_jobs(w), self.facts.log
        excerpt = LogExcerpt(text=log, command=None, cause=self.facts.log_cause, fingerprint=log or None)
        excerpts = {} if log is None else {job.name: excerpt for job in jobs}
        return await_ci.with_logs(w, ci_rules.failure_logs(jobs, excerpts, "403"), self.now)

    def _read_queue(self, w):
        if self.pull.queued or self.pull.state != "open":
            return publish.with_pull(w, self.pull)
        return merge.with_ejection(w, self.facts.queue_checks)

    # Acts.

    def _fetch_base(self, w):
        commit = w.subject.locked_base or self.facts.base_head
        base, branch = builders.base(**self.policy), w.subject.base_branch or "main"
        if branch not in self.facts.branches:
            return w.stopped_by(Hold(Reason.NO_BASE))
        base = replace(base, other_branch=None if branch == "main" else branch)
        repository = replace(base.repository, merge_methods=self.facts.repository_methods)
        start = TreeRef(tree=sha("tree", commit), parents=(commit,), merge_base=commit)
        if not w.subject.pull:
            self.pull = self.branch_head = None
        return prepare.with_base(w, replace(base, commit=commit, repository=repository), start, None)

    def _fetch_pull(self, w):
        ref = TreeRef(tree=sha("tree", w.request.head), parents=(w.request.head,), merge_base=BASE)
        return checkout.with_given_head(w, ref, a_patch(w.request.head), self.now)

    def _read_earlier_reviews(self, w):
        return pull_review.with_earlier(pull_review.with_issue(w, None), None, ())

    def _post_review(self, w):
        return w.with_pull_review(outcome=ReviewOutcome())

    def _find_duplicates(self, w):
        return duplicates.with_duplicates(w, self.facts.duplicates)

    def _collect_parts(self, w):
        return split.with_merged_parts(w, self.facts.base_head)

    def _commit(self, w):
        return publish.with_commit(w, sha(w.revision.tree), self.now)

    def _push(self, w):
        if self.is_base_rewritten(w):
            return sync.base_rewritten(w)
        if self.branch_head != w.publication.pushed:
            return adopt.branch_moved(w)
        self.move_branch(w.revision.commit)
        return publish.after_push(w, w.revision.commit, self.now)

    def move_branch(self, head):
        self.branch_head = head
        self.pushed.append(head)
        self.pull = self.pull and replace(self.pull, head=head or self.pull.head)

    def _adopt(self, w):
        head, revision = self.branch_head, w.revision
        if head is None:
            return adopt.branch_rewritten(w, is_deleted=True)
        if head == w.publication.pushed:
            return publish.with_head(w, head, self.now)
        if head in w.publication.unconfirmed_pushes:
            covered = None if self.facts.base_is_rewritten else set(revision.tree_ref.parents[:1])
            return adopt.after_late_push(w, head, covered, self.now)
        if end := adopt.end_after_push(w):
            return w.stopped_by(end)
        if self.is_force_pushed and not w.publication.accepts_force_push:
            return adopt.branch_rewritten(w, is_deleted=False)
        theirs = replace(revision.tree_ref, tree=sha("tree", head), parents=(head,))
        patch = a_patch(head if self.their_paths else revision.patch.id)
        is_all_theirs = w.is_published or self.is_force_pushed
        w = adopt.with_adopted_commits(w, theirs, self.their_paths, self.now)
        if is_all_theirs:
            return implement.with_revision(w, Cause.PERSON, theirs, patch, commit=head)
        return sync.with_merged_tree(w, revision.cause, theirs, patch, ())

    def _open_pull(self, w):
        if self.pull:
            return publish.with_existing_pull(w, self.pull, self.comments[PULL], self.reviews)
        self.pull = a_pull(self.branch_head, draft=not w.should_merge)
        return self._update_pull(publish.with_pull(w, self.pull))

    def _update_pull(self, w):
        if w.publication.must_retitle:
            self.pull, w = replace(self.pull, title=w.brief.title), publish.after_retitling(w)
        return w.with_reported(described_commit=w.publication.pushed)

    def _rerun_ci(self, w):
        started = self.facts.can_rerun and not merge.failed_queue_jobs(w)
        return await_ci.after_rerun(w, await_ci.jobs_to_rerun(w, self.now), started, self.now)

    def _sync(self, w):
        revision, base, pushed = w.revision, self.facts.base_head, w.publication.pushed
        parents = (pushed, base) if pushed else (base,)
        if pushed and self.is_base_rewritten(w):
            if not sync.may_rewrite_branch(w):
                return sync.awaiting_rebase(w, revision.tree_ref.merge_base, base)
            w, parents = w.with_publication(purged=revision.tree_ref.merge_base, replaces=pushed), (base,)
        elif pushed:
            w = w.with_counters(syncs=w.counters.syncs + 1)
        merged = TreeRef(tree=sha(revision.tree, base), parents=parents, merge_base=base)
        conflicts = ("durations.py",) if self.facts.base_conflicts else ()
        return sync.with_merged_tree(w, Cause.SYNC, merged, revision.patch, conflicts)

    def _mark_ready(self, w):
        self.pull = replace(self.pull, draft=False)
        return merge.after_marking_ready(w)

    def _merge(self, w):
        self.merged_by = merge.merge_method(w)
        if self.facts.merge_refusal:
            answer = MergeRefused(self.facts.merge_refusal, "The forge says no.")
        elif self.rules.merge_queue:
            answer, self.pull = Enqueued(), replace(self.pull, queued=True)
        else:
            answer = Merged(self.land())
        return merge.with_merge_result(w, answer, self.now)

    def land(self):
        commit = self.facts.base_head = sha("merged", self.branch_head)
        self.pull = self.pull and replace(self.pull, state="merged", queued=False, merge_commit=commit)
        return commit

    def _dequeue(self, w):
        self.pull = replace(self.pull, queued=False)
        return merge.with_queue_state(w, enqueued=False)

    def _fast_forward(self, w):
        return publish.with_merge_commit(w, self.land())

    def _delete_branch(self, w):
        return w.with_merging(branch_deleted=True)

    def _close_issue(self, w):
        self.facts.issue_state = "closed"
        w = reporting.with_issue_state(w, is_open=False)
        return w.with_acceptance(issue_closed=True)

    def _revert(self, w):
        return w.stopped_by(End(Reason.REVERTED))

    def _remove_workspaces(self, w):
        return w.with_engine(has_workspace=False)

    def _remove_leftovers(self, w):
        return w.mark_read(Topic.LEFTOVERS)

    # Reports.

    def _report_status(self, w):
        return w.with_reported(status_comment=0, status_key=reporting.status_key(w), status_at=self.now)

    def _report_notice(self, w):
        key, conversation = reporting.notice_key(w), w.conversations[0]
        return w.with_reported(
            notice=Notice(key=key, conversation=conversation, comment=self.next_id(), at=self.now)
        )

    def _request_review(self, w):
        return w.with_reported(review_request=ReviewRequest(pull=w.pull.number, reviewers=(), at=self.now))

    def _remind(self, w):
        self.reminders += 1
        return w.with_reported(review_request=replace(w.reported.review_request, is_reminded=True))

    def _report_label(self, w):
        return w.with_reported(label=state_label(w))

    def _report_check(self, w):
        commit = w.reported.check[0] if w.ended else w.publication.pushed
        return w.with_reported(check=(commit, await_ci.own_check_state(w, self.now)))

    def _remove_approval_label(self, w):
        self.facts.issue_labels = tuple(set(self.facts.issue_labels) - {APPROVED_LABEL})
        return w.with_observed(labels=w.observed.labels - {APPROVED_LABEL})

    def _reply_to_command(self, w):
        reply = w.reported.pending_replies[0]
        self.replies.append(reply.command)
        self.answered_in.append(reply.thread or reply.conversation.kind)
        self.refusal = w.reported.pending_replies[0].refusal or self.refusal
        return w.with_reported(pending_replies=w.reported.pending_replies[1:])

    def _answer_feedback(self, w):
        self.answered_in += [each.thread or (each.conversation or ISSUE).kind for each in w.answers_due]
        self.answers += [(each.thread, each.text) for each in w.answers_due]
        return w.with_reported(
            pending_answers=tuple(each for each in w.reported.pending_answers if each not in w.answers_due)
        )


def _trusted(said):
    return {each.author for each in said if each.author.login not in (STRANGER, "linter[bot]")}


def a_pull(head=BASE, *, draft=False, number=2):
    url = "https://forge.example/acme/app/pull/2"
    return Pull(
        number=number,
        url=url,
        state="open",
        draft=draft,
        head=head,
        base="main",
        mergeability=Mergeability.CLEAN,
    )
