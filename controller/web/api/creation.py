"""Validation of a create or fork request, and the workflows built from it. The `run` command uses it too."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from adapters.forges.local import LocalHost
from adapters.forges.protocol import ForgeError, NotFound
from controller.admission import issues, pulls, starting
from controller.context import bases, renames, rights
from controller.context.step import StepContext
from controller.process.runtime import Runtime
from controller.settings import Settings
from controller.web.api.schemas import MAX_IN_BATCH, Create, Fork
from controller.web.errors import BadField
from policy.branch_names import missing_branch, task_branch
from policy.errors import BadArgument
from policy.model.forge import Person
from policy.model.holds import Hold
from policy.model.pipeline_names import FIX, SETUP
from policy.model.request import LOCAL, BranchStrategy, Parent
from policy.model.workflow import Workflow, require
from policy.people import pull_jobs
from policy.people.pull_admission import HeadMoved, JobRequest
from policy.stages.prepare import with_unlocked_base
from policy.text.characters import printable

T = TypeVar("T")

CONCURRENT_ISSUES = 5
_PATH = re.compile(r"(?:(?!\.+/)[\w.-]{1,255}/){1,20}(?!\.+$)[\w.-]{1,255}", re.ASCII)
_NUMBERS = re.compile(r"#?([1-9]\d{0,8})(?:(?:-|\u2013|\.\.)#?([1-9]\d{0,8}))?", re.ASCII)
_SPACED_DASH = re.compile(r" ?([-\u2013]) ?")
_SEPARATORS = re.compile(r"[ ,;\uff0c\u3001]+")


def resolve_repository(runtime: Runtime, body: Create) -> tuple[str, str]:
    """Return the forge and the repository, without contacting either, so that access can be checked first."""
    if body.pipeline == SETUP:
        for name in ("issues", "pull", "head", "mode", "branch"):
            if getattr(body, name) is not None:
                raise BadField(name, f"A setup is for the repository as a whole; give no `{name}` with it.")
    elif body.pull is not None:
        for name in ("issues", "branch", "branch_strategy"):
            if getattr(body, name) is not None:
                raise BadField(name, f"A pull request has its own text and branch; give no `{name}` with it.")
    elif body.pipeline not in (None, "issue") or body.head:
        raise BadField("pull", "Name the pull request that this is for.")
    elif (body.requirement is None) == (body.issues is None):
        raise BadField("requirement", "Give either a requirement or issues, and not both.")
    if body.repository is None:
        located = (found for word in _issue_references(body) if (found := _parse_issue_url(runtime, word)))
        if first := next(located, None):
            return first[0], first[1]
        if url := next((word for word in _issue_references(body) if "://" in word), None):
            raise BadField("issues", f"{url[:100]} is not the URL of an issue on a forge in the settings.")
        raise BadField("repository", "Name the repository, or give an issue's URL.")
    return _parse_repository(runtime, body.repository)


def _parse_repository(runtime: Runtime, name: str) -> tuple[str, str]:
    if name.startswith("/"):
        return LOCAL, name
    forge, colon, path = name.rpartition(":")
    if not colon and len(runtime.forges) == 1:
        (forge,) = runtime.forges
    if forge not in runtime.forges or not _PATH.fullmatch(path):
        forms = "".join(f"{each}:owner/name, or " for each in runtime.forges)
        raise BadField("repository", f"Name a repository as {forms}the absolute path of a local repository.")
    return forge, path


def local_repository(runtime: Runtime, path: str) -> str:
    for listed in runtime.settings.local_repositories:
        if Path(path) in (listed, listed.resolve()):
            return str(listed.resolve())
    raise BadField(
        "repository", f"{path} is not among the `local_repositories` of the settings; add it there."
    )


def require_agents_model(settings: Settings, body: Create) -> None:
    """Refuse any model but the agent's own, since it would be charged at the agent's `prices`."""
    own = settings.choices(body.agent)["main"]
    if body.model not in (None, own.model):
        model = own.model or "its default model"
        raise BadField("model", f"The agent {own.name} uses {model}; only the admin can name another.")


async def build_workflows(
    runtime: Runtime,
    body: Create,
    forge: str,
    repository: str,
    actor: Person,
    id: str | None = None,
    *,
    by_operator: bool,
) -> list[Workflow]:
    """Build the requested workflows without storing them. `id` is the id of the first."""
    options = replace(_start_options(runtime, body, forge, repository, actor), by_operator=by_operator, id=id)
    numbers = _issue_numbers(runtime, body, options) if body.issues is not None else []
    default = await _default_branch(runtime, options)
    if forge != LOCAL:
        address = await renames.look_up(runtime, forge, repository)
        options = replace(options, repository=address.name, repository_id=address.id)
    if body.pipeline == SETUP:
        return [starting.for_setup(runtime, options, body.requirement or "")]
    if body.pull is not None:
        return await _from_pull(runtime, options, body, body.pull)
    if options.branch == (base := options.base or default):
        raise BadField("branch", f"{base} is the base branch, and work is never pushed straight to it.")
    workflows = await _map_issues(
        numbers,
        lambda number: _from_issue(
            runtime, replace(options, id=id if number == numbers[0] else None), number
        ),
    ) or [_from_text(runtime, options, require(body.requirement))]
    context = StepContext(runtime, workflows[0])
    if options.base and options.base not in (
        known := await context.at_remote(context.mirror.remote_branches)
    ):
        raise BadField("base", missing_branch(options.base, known))
    if options.branch:
        await _check_branch(context, options.branch, must_exist=options.strategy == "current")
    return await _batch(context, workflows) if len(workflows) > 1 else workflows


async def build_fork(
    runtime: Runtime, source: Workflow, body: Fork, id: str, actor: Person, *, by_operator: bool
) -> Workflow:
    """Build a fork, with no work yet. It gets no issue, since only one workflow at a time may report on an issue."""
    if source.subject.pull:
        raise BadField(
            "milestone", "Work on someone's pull request cannot be forked; ask for it again there."
        )
    request = replace(
        source.request, actor=actor.login, actor_id=actor.id, by_operator=by_operator, by_label=False
    )
    branch = body.branch or task_branch(None, id)
    subject = replace(
        source.subject, branch=branch, strategy="new-branch" if body.branch else "worktree", issue=None
    )
    fork = Workflow(
        id=id, created_at=runtime.clock(), request=request, subject=subject, parent=Parent("fork", source.id)
    )
    if body.branch:
        await _check_branch(StepContext(runtime, fork), body.branch, must_exist=False)
    return fork


def _start_options(
    runtime: Runtime, body: Create, forge: str, repository: str, actor: Person
) -> starting.StartOptions:
    if body.agent is not None and body.agent not in runtime.settings.agents:
        raise BadField(
            "agent", f"Choose one of the agents in the settings: {', '.join(runtime.settings.agents)}."
        )
    return starting.StartOptions(
        forge=forge,
        repository=repository,
        actor=actor.login,
        actor_id=actor.id,
        mode=body.mode,
        base=body.base,
        agent=body.agent,
        model=body.model,
        strategy=_strategy(body),
        branch=body.branch,
    )


def _strategy(body: Create) -> BranchStrategy:
    strategy = body.branch_strategy or ("new-branch" if body.branch else "worktree")
    if strategy == "worktree" and body.branch:
        raise BadField("branch", "The worktree strategy names its own branch; use new-branch or current.")
    if strategy != "worktree" and not body.branch:
        raise BadField("branch", f"The {strategy} strategy needs the name of a branch.")
    return strategy


async def _check_branch(context: StepContext, branch: str, *, must_exist: bool) -> None:
    head = await context.remote_head(branch)
    if must_exist and head is None:
        raise BadField("branch", f"There is no branch {branch} to continue on.")
    if head and not must_exist:
        raise BadField("branch", f"The branch {branch} exists already; name a new one.")
    if refusal := await rights.push_refusal(context):
        raise BadField("branch", f"{refusal} Name a branch under ai/, or none.")


async def _default_branch(runtime: Runtime, options: starting.StartOptions) -> str:
    forge, repository = options.forge, options.repository
    if forge != LOCAL and not await renames.may_work_in(runtime, forge, repository):
        raise BadField(
            "repository", f"{repository} is not among the `repositories` of [forges.{forge}]; add it there."
        )
    try:
        origin = LocalHost(repository) if forge == LOCAL else runtime.forge(forge).code_host(repository)
        return (await origin.describe()).default_branch
    except ForgeError as error:
        unknown = f"{forge} has no repository {repository}, or Mergewright has no access to it."
        is_unknown = isinstance(error, NotFound) and forge != LOCAL
        raise BadField("repository", unknown if is_unknown else str(error)) from None


def _from_text(runtime: Runtime, options: starting.StartOptions, requirement: str) -> Workflow:
    try:
        return starting.from_text(runtime, options, requirement)
    except BadArgument as error:
        raise BadField("requirement", str(error)) from None


async def _from_issue(runtime: Runtime, options: starting.StartOptions, number: int) -> Workflow:
    try:
        issue = await runtime.forge(options.forge).tracker(options.repository).issue(number)
        if not issue.open:
            raise BadArgument("It is closed; reopen it first.")
        return await issues.build(runtime, options, issue, at=runtime.clock())
    except NotFound:
        raise BadField("issues", f"{options.repository} has no issue {number}.") from None
    except BadArgument as error:
        raise BadField("issues", f"Issue {number}: {error}") from None


async def _from_pull(
    runtime: Runtime, options: starting.StartOptions, body: Create, number: int
) -> list[Workflow]:
    """Build a job on a pull request. Its argument is `requirement`; a backport may name its branch as `base`."""
    names = pull_jobs.jobs_to_ask_for()
    if options.forge == LOCAL:
        raise BadField("pull", "A local repository has no pull requests; give a requirement.")
    if (name := body.pipeline or FIX) not in names:
        raise BadField("pipeline", f"Choose one of {', '.join(names)}.")
    job = pull_jobs.JOBS[name]
    if body.base and not job.names_branches:
        raise BadField("base", f"A {name} is made for the pull request's own base; name none.")
    argument = printable(body.base or body.requirement or "").strip()
    asked = JobRequest(job=job, at=runtime.clock(), argument=argument, head=body.head and body.head.lower())
    try:
        pull = await runtime.forge(options.forge).code_host(options.repository).pull(number)
        return [await pulls.build(runtime, options, pull, asked)]
    except NotFound:
        raise BadField("pull", f"{options.repository} has no pull request {number}.") from None
    except BadArgument as error:
        is_branch = job.names_branches and pull.state in job.states and not isinstance(error, HeadMoved)
        raise BadField(
            ("base" if body.base else "requirement") if is_branch else "pull", str(error)
        ) from None


async def _batch(context: StepContext, workflows: list[Workflow]) -> list[Workflow]:
    fetched = await bases.fetch(context)
    # Each workflow meets the same hold by itself, and says so on its issue.
    batch = starting.as_batch(workflows, None if isinstance(fetched, Hold) else fetched.base)
    blockers = await _map_issues(
        [require(item.subject.issue) for item in batch], context.tracker.open_blockers
    )
    for index, item in enumerate(batch):
        if blockers[index]:
            # It builds on its blocker's change, which today's base does not have.
            batch[index] = with_unlocked_base(item)
    return batch


async def _map_issues(numbers: Sequence[int], fetch: Callable[[int], Awaitable[T]]) -> list[T]:
    """Fetch a few issues at a time, since each takes several round trips. Raises the earliest issue's error."""
    results: list[T] = []
    for start in range(0, len(numbers), CONCURRENT_ISSUES):
        chunk = numbers[start : start + CONCURRENT_ISSUES]
        for result in await asyncio.gather(*map(fetch, chunk), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            results.append(result)
    return results


def _issue_references(body: Create) -> Iterator[str]:
    for given in body.issues if isinstance(body.issues, list) else [body.issues or ""]:
        text = _SPACED_DASH.sub(r"\1", " ".join(str(given).removeprefix("\ufeff").split()))
        yield from filter(None, _SEPARATORS.split(text))


def _parse_issue_url(runtime: Runtime, url: str) -> tuple[str, str, int] | None:
    found = ((name, *at) for name, forge in runtime.forges.items() if (at := forge.parse_issue_url(url)))
    return next((each for each in found if _PATH.fullmatch(each[1])), None)


def _issue_numbers(runtime: Runtime, body: Create, options: starting.StartOptions) -> list[int]:
    """Return the issue numbers in the order given, without duplicates."""
    if options.forge == LOCAL:
        raise BadField("issues", "A local repository has no issues; give a requirement.")
    numbers: dict[int, None] = {}
    for word in _issue_references(body):
        numbers |= dict.fromkeys(_parse_reference(runtime, word, options)[: MAX_IN_BATCH + 1])
        if len(numbers) > MAX_IN_BATCH:
            raise BadField("issues", f"A batch may have at most {MAX_IN_BATCH} issues.")
    if not numbers:
        raise BadField("issues", "Name at least one issue.")
    if len(numbers) > 1 and options.branch:
        raise BadField("branch", "Each issue of a batch gets a branch of its own; name none.")
    return list(numbers)


def _parse_reference(runtime: Runtime, word: str, options: starting.StartOptions) -> range:
    if span := _NUMBERS.fullmatch(word):
        if numbers := range(int(span[1]), int(span[2] or span[1]) + 1):
            return numbers
        raise BadField("issues", f"The range {word} runs backwards.")
    found = _parse_issue_url(runtime, word)
    if found is None:
        raise BadField("issues", f"{word[:100]!r} is not a number, a range such as 7-9, or an issue's URL.")
    forge, repository, number = found
    if (forge, repository.casefold()) != (options.forge, options.repository.casefold()):
        raise BadField("issues", f"{word[:100]} is not in {options.repository}; a batch has one repository.")
    return range(number, number + 1)
