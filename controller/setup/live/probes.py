"""The probes, in the order in which they run. Each returns what it saw, or raises `Differs` or `Skipped`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from adapters.forges.protocol import Forbidden, NotFound, Watched
from adapters.git.scratch import FILE
from controller.setup.live.trial import ABOUT, Differs, Skipped, Trial, expect
from policy.config.keys import MergeMethod
from policy.model.events import Topic
from policy.model.forge import (
    CHECK_NAME,
    CheckReport,
    Conversation,
    Enqueued,
    Mergeability,
    Merged,
    MergeRefused,
    Person,
    Pull,
    ReviewThread,
)

_Run = Callable[[Trial], Awaitable[str]]
_TEXT = "Größe <b> & `code`\n\nA second paragraph."
_CHECK_STATES = {"success": "passed", "failure": "failed", "failed": "failed"}


@dataclass(frozen=True, slots=True)
class Probe:
    """A named test of one thing that the controller counts on. It runs only if the probe `needs` was ok."""

    name: str
    needs: str | None
    run: _Run


PROBES: list[Probe] = []


def _probe(name: str, *, needs: str | None) -> Callable[[_Run], _Run]:
    def register(run: _Run) -> _Run:
        PROBES.append(Probe(name, needs, run))
        return run

    return register


@_probe("token", needs=None)
async def _token(trial: Trial) -> str:
    if problem := await trial.host.why_cannot_publish():
        raise Differs(problem)
    remote = await trial.host.remote(renew=True)
    is_known = (remote.authorization or "").rpartition(" ")[2] in trial.forge.secrets()
    expect("The redactor knows git's credential", is_known, True)
    await trial.until("git to take the token", partial(trial.clone.heads, trial.base))
    return f"The API and git take it, as {(await trial.host.identity()).name}."


@_probe("permission", needs="token")
async def _permission(trial: Trial) -> str:
    expect("An unknown account may write", await trial.tracker.can_write(Person(trial.name)), False)
    return "An unknown account may not write."


@_probe("issue", needs="token")
async def _issue(trial: Trial) -> str:
    body = f"{ABOUT}\n\n{_TEXT}"
    trial.issue = await trial.make(partial(trial.scratch.open_issue, trial.title, body))
    issue = await trial.until("the issue", partial(trial.tracker.issue, trial.issue))
    expect("Title and body", (issue.title, issue.body), (trial.title, body))
    expect("It is open, and ours", (issue.open, issue.author.is_us), (True, True))
    path, number = trial.forge.parse_issue_url(issue.url) or ("", 0)
    if (path.casefold(), number) != (trial.path.casefold(), trial.issue):
        raise Differs(f"The forge gives the issue's address as {issue.url}. Check the forge's `url`.")
    return f"{issue.url} reads as it was written."


@_probe("comment", needs="issue")
async def _comment(trial: Trial) -> str:
    tracker, issue = trial.tracker, Conversation("issue", trial.issue)

    async def ours() -> list[str]:
        return [one.body for one in await tracker.comments(issue) if one.author.is_us]

    marked = f"{_TEXT}\n\n<!-- {trial.name} -->"
    first = await trial.make(partial(tracker.add_comment, issue, "First"))
    second = await trial.make(partial(tracker.add_comment, issue, "Second"))
    await trial.until("both comments", ours, lambda bodies: bodies == ["First", "Second"])
    await tracker.edit_comment(issue, first.id, marked)
    await tracker.delete_comment(issue, second.id)
    await trial.until("the edit and the deletion", ours, lambda bodies: bodies == [marked])
    try:
        await tracker.delete_comment(issue, second.id)
    except NotFound:
        return "Posted, edited and deleted. A hidden marker is kept."
    raise Differs("A comment that was gone could be deleted again.")


@_probe("label", needs="issue")
async def _label(trial: Trial) -> str:
    """Sets and removes a label twice, and reads its history.

    The label is the trial's own, since `ai-ready` would start a workflow.
    """
    tracker, issue, label = trial.tracker, Conversation("issue", trial.issue), trial.name
    read, seen = partial(tracker.issue, trial.issue), set[str]()
    for _ in range(2):
        await trial.make(partial(tracker.add_label, issue, label))
        await trial.until("the label", read, lambda found: label in found.labels)
        await tracker.add_label(issue, label)  # Doing it twice is harmless.
        event = await trial.until(
            "a new event in the label's history",
            partial(tracker.last_label_event, issue, label),
            lambda event: event and event.id not in seen,
        )
        assert event
        seen.add(event.id)
        expect("The history says that we set it", event.actor.is_us, True)
        await tracker.remove_label(issue, label.upper())
        await trial.until("the label's removal", read, lambda found: label not in found.labels)
    await tracker.remove_label(issue, label)
    return "Made, set and removed. The history names who set it, each time."


async def _edit(trial: Trial, part: Literal["title", "body"], text: str) -> str:
    read = partial(trial.tracker.edits, Conversation("issue", trial.issue))
    if (before := await trial.until("the history", read)) is None:
        raise Differs("The history cannot be read, so no stranger's issue can be trusted.")
    await trial.scratch.edit_issue(trial.issue, part, text)
    after = await trial.until("the edit", read, lambda edits: len(edits or ()) > len(before))
    expect("Each edit is ours", [edit.editor.is_us for edit in after or ()], [True] * (len(before) + 1))
    return f"The history names who edited the {part}."


@_probe("edit history/title", needs="issue")
async def _edit_title(trial: Trial) -> str:
    return await _edit(trial, "title", f"{trial.title}, edited")


@_probe("edit history/body", needs="issue")
async def _edit_body(trial: Trial) -> str:
    await trial.require("body_edits")
    return await _edit(trial, "body", ABOUT)


@_probe("push", needs="token")
async def _push(trial: Trial) -> str:
    if rule := await trial.host.why_cannot_push(trial.base):
        raise Skipped(f"{trial.base} cannot be pushed: {rule}.")
    trial.root = await trial.clone.commit("one\nroot\n", None, await trial.host.identity())
    base = await trial.push(trial.base, "one\nbase\n", trial.root)
    trial.content = "one\nchange\n"
    trial.head = await trial.push(trial.change, trial.content, base)
    await trial.until("the API to know the branch", partial(trial.host.is_protected, trial.change))
    return f"Pushed {trial.base} and {trial.change}."


@_probe("pull request", needs="push")
async def _pull_request(trial: Trial) -> str:
    host = trial.host
    expect("The branch's pull request before one is opened", await host.find_pull(trial.change), None)
    trial.pull = (await trial.open_pull(trial.change, draft=True)).number
    found = await trial.until(
        "the pull request to be found by its branch",
        partial(host.find_pull, trial.change),
        lambda pull: pull and pull.head == trial.head,
    )
    assert found
    expect(
        "Number, base and title",
        (found.number, found.base, found.title),
        (trial.pull, trial.base, trial.title),
    )
    body = f"{ABOUT}\n\n{_TEXT}"
    await host.edit_pull(trial.pull, body=body)
    await trial.until("the new body", partial(host.pull_body, trial.pull), lambda text: text == body)
    return f"{found.url} is found by its branch."


@_probe("check", needs="pull request")
async def _check(trial: Trial) -> str:
    async def shown() -> tuple[str, str] | None:
        found = await trial.scratch.own_check(trial.head)
        return found and (_CHECK_STATES.get(found[0], "pending"), found[1])

    async def report(state: Literal["pending", "passed", "failed"]) -> None:
        report = CheckReport(state=state, title=f"Now {state}", summary=ABOUT)
        await trial.make(partial(trial.host.report_check, trial.head, report))
        await trial.until(f"our check to be {state}", shown, lambda found: found == (state, report.title))

    if (await trial.host.rules(trial.base)).requires_pipeline:
        raise Skipped("Pipelines must succeed here, and ours is withheld where it would be the only one.")
    for state in ("pending", "failed", "pending", "passed", "passed"):
        await report(state)
    names = [check.name for check in await trial.host.checks(trial.head, trial.pull)]
    expect("Our own check counts as CI", CHECK_NAME in names, False)
    return "Ours shows each new state, and is not taken for CI."


@_probe("merge/draft", needs="pull request")
async def _refuse_draft(trial: Trial) -> str:
    await _require_draft(trial)
    return _refused(await _merge(trial, trial.pull, trial.head), "rule")


@_probe("draft", needs="pull request")
async def _draft(trial: Trial) -> str:
    await _require_draft(trial)
    read, title = partial(trial.host.pull, trial.pull), f"{trial.title}, renamed"
    await trial.host.rename_pull(await read(), title)
    renamed = await trial.until("the new title", read, lambda pull: pull.title == title)
    expect("It is still a draft under its new title", renamed.draft, True)
    await trial.host.mark_ready(trial.pull)
    ready = await trial.until("the draft's end", read, lambda pull: not pull.draft)
    expect("The title", ready.title, title)
    return "Opened as a draft, renamed, and marked ready."


@_probe("thread", needs="pull request")
async def _thread(trial: Trial) -> str:
    await trial.make(partial(trial.scratch.start_thread, await _still_open(trial), FILE, 2, "Why?"))
    thread = await _await_thread(trial, "the thread", bool)
    expect("Path, line and whether resolved", (thread.path, thread.line, thread.resolved), (FILE, 2, False))
    await trial.host.reply(trial.pull, thread, "Because.")
    thread = await _await_thread(trial, "the reply in that thread", lambda one: len(one.comments) > 1)
    said = [(one.body, one.author.is_us) for one in thread.comments]
    expect("The comments, and whether ours", said, [("Why?", True), ("Because.", True)])
    return "Read at its line, and answered."


@_probe("thread/resolve", needs="thread")
async def _resolve(trial: Trial) -> str:
    await trial.require("resolving")
    await trial.host.resolve(trial.pull, await _await_thread(trial, "the thread", bool))
    await _await_thread(trial, "the thread to be resolved", lambda one: one.resolved)
    return "Resolved."


@_probe("poll", needs="pull request")
async def _poll(trial: Trial) -> str:
    watched = Watched(
        pulls=frozenset([(await _still_open(trial)).number]),
        commits_awaiting_ci=frozenset([trial.head]),
        base_branches=frozenset([trial.change]),
    )
    _, cursor = await trial.until("a first poll", partial(trial.tracker.poll, None, watched))
    await _move_head(trial, "one\npolled\n")

    async def woken() -> list[int | str | None]:
        events, _ = await trial.tracker.poll(cursor, watched)
        return [one.branch if one.topics & Topic.BASE else one.pull for one in events]

    await trial.until("a poll to see the push", woken, {trial.pull, trial.change}.issubset)
    return "A push is noticed without a webhook."


@_probe("merge/head moved", needs="pull request")
async def _refuse_moved_head(trial: Trial) -> str:
    checked = (await _still_open(trial)).head
    await _move_head(trial, "one\nmoved\n")
    return _refused(await _merge(trial, trial.pull, checked), "head_moved")


@_probe("merge/conflict", needs="push")
async def _refuse_conflict(trial: Trial) -> str:
    """Tries to merge a conflict.

    Some forges refuse a conflict in the words for "not yet", and the controller then asks git.
    """
    head = await trial.push(trial.rival, "one\nrival\n", trial.root)
    number = (await trial.open_pull(trial.rival, draft=False)).number
    await trial.until(
        "the conflict to show",
        partial(trial.host.pull, number),
        lambda pull: pull.mergeability in (Mergeability.DIRTY, Mergeability.UNEXPLAINED),
    )
    return _refused(await _merge_once(trial, number, head), "conflict", "try_again")


@_probe("close", needs="merge/conflict")
async def _close(trial: Trial) -> str:
    number = trial.pulls[trial.rival] or 0
    await trial.host.close_pull(number)
    read = partial(trial.host.pull, number)
    closed = await trial.until("the pull request to close", read, lambda pull: pull.state == "closed")
    await trial.until(
        "the search to drop it", partial(trial.host.find_pull, trial.rival), lambda pull: not pull
    )
    expect("Its body", await trial.host.pull_body(number), ABOUT)
    expect("Its branch", await trial.clone.heads(trial.rival), {trial.rival: closed.head})
    return "A closed pull request keeps its branch, and is no longer found by it."


@_probe("merge/protected", needs="pull request")
async def _refuse_by_rule(trial: Trial) -> str:
    """Tries to merge into a protected branch.

    GitLab refuses as it does a bad token, which the adapter calls `other`.
    """
    await trial.require("protecting")
    await _still_open(trial)
    trial.is_protected = True
    try:
        await trial.make(partial(trial.scratch.protect, trial.base))
    except Forbidden as error:
        trial.is_protected = False
        raise Skipped(f"The account may not protect a branch. {error}") from None
    try:
        await trial.until("the protection", partial(trial.host.is_protected, trial.base), bool)
        return _refused(await _merge(trial, trial.pull, trial.head), "rule", "other")
    finally:
        await trial.unprotect()


@_probe("merge", needs="pull request")
async def _merge_into_base(trial: Trial) -> str:
    await _still_open(trial)
    rules = await trial.host.rules(trial.base)
    needs_ci = rules.required_checks or rules.requires_pipeline or rules.merge_queue
    if needs_ci or rules.required_reviews or rules.signed_commits or rules.commit_patterns:
        raise Skipped(f"A rule for {trial.base} asks for CI, reviews, signatures or a form of message.")
    merged = await _merge(trial, trial.pull, trial.head)
    if not isinstance(merged, Merged):
        raise Differs(f"It was not merged: {merged}")
    read = partial(trial.host.pull, trial.pull)
    after = await trial.until(
        "the merge to show", read, lambda pull: pull.state == "merged" and pull.merge_commit
    )
    expect("The pull request's merge commit", after.merge_commit, merged.commit)
    heads = partial(trial.clone.heads, trial.base)
    await trial.until(
        "the base to be at the merge", heads, lambda found: found == {trial.base: merged.commit}
    )
    text, subject = await trial.clone.fetch(trial.base)
    expect("The merged file", text, trial.content)
    method = await _method(trial)
    if method != "rebase" and "merge_titles" not in await trial.scratch.unsupported():
        expect("The commit's subject starts with our title", subject[: len(trial.title)], trial.title)
    return f"Merged into {trial.base} by {method}, as {merged.commit[:7]}."


async def _still_open(trial: Trial) -> Pull:
    pull = await trial.host.pull(trial.pull)
    if pull.state != "open":
        raise Skipped(f"The pull request is {pull.state} already.")
    return pull


async def _require_draft(trial: Trial) -> None:
    is_draft = (await _still_open(trial)).draft
    if not is_draft and trial.repository.private:
        raise Skipped("The pull request is no draft. Some plans have none in private repositories.")
    expect("The pull request is a draft", is_draft, True)


async def _move_head(trial: Trial, text: str) -> None:
    trial.head, trial.content = await trial.push(trial.change, text, trial.head), text
    await trial.until(
        "the new head", partial(trial.host.pull, trial.pull), lambda pull: pull.head == trial.head
    )


async def _await_thread(trial: Trial, what: str, holds: Callable[[ReviewThread], bool]) -> ReviewThread:
    async def ours() -> list[ReviewThread]:
        return [one for one in await trial.host.review_threads(trial.pull) if one.comments[0].author.is_us]

    return (await trial.until(what, ours, lambda threads: len(threads) == 1 and holds(threads[0])))[0]


async def _method(trial: Trial) -> MergeMethod:
    allowed = (await trial.host.rules(trial.base)).merge_methods
    for method in trial.repository.merge_methods:
        if method in allowed:
            return method
    raise Skipped("The repository allows no way of merging that Mergewright uses.")


async def _merge_once(trial: Trial, number: int, head: str) -> Merged | Enqueued | MergeRefused:
    # Someone may have given the pull request another base meanwhile.
    expect("The pull request's base", (await trial.host.pull(number)).base, trial.base)
    method = await _method(trial)
    return await trial.host.merge(
        number, head=head, method=method, title=trial.title, message=ABOUT, queue=False
    )


async def _merge(trial: Trial, number: int, head: str) -> Merged | Enqueued | MergeRefused:
    """Waits as the controller does: while the forge works out whether it can merge, or says to try again."""
    read = partial(trial.host.pull, number)
    await trial.until("the mergeability", read, lambda pull: pull.mergeability is not Mergeability.UNKNOWN)
    return await trial.until(
        "an answer other than to try again",
        partial(_merge_once, trial, number, head),
        lambda answer: not (isinstance(answer, MergeRefused) and answer.kind == "try_again"),
    )


def _refused(answer: Merged | Enqueued | MergeRefused, *kinds: str) -> str:
    if not isinstance(answer, MergeRefused):
        raise Differs("The forge merged it.")
    expect(f"The meaning of the refusal '{answer.message}'", answer.kind, *kinds)
    return f"Refused: {answer.message}"
