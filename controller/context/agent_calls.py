"""Calls an agent in its session line, and returns one validated result."""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from adapters.agents.protocol import AgentCall, AgentReply
from adapters.agents.session_files import mask_secrets
from adapters.git.workspaces.workspace import Workspace
from controller import prompts
from controller.context.faults import TaskFailed, failed_attempt, halt
from controller.context.task import TaskContext
from controller.prompts.guides import Guides, guides_at
from policy.engine import retries
from policy.engine.budgets import Amount
from policy.gates.review import missing_verdicts
from policy.model.engine_state import Session
from policy.model.holds import End, Hold, Reason
from policy.model.results import AgentResult, AgentStep, Plan, ReviewResult, WorkResult
from policy.model.workflow import require
from policy.people.vouching import pictures_in
from policy.stages.plan import seconds_left
from policy.text.outbound import clip
from sandbox.gateway.meter import Spend
from sandbox.launch import Launch, LaunchResult
from state.workflow.artifacts import SESSION

R = TypeVar("R", bound=AgentResult)

RESULT_TRIES = 3
MAX_TEXT = 20_000
MAX_RESULT = 1_000_000
UNREADABLE_BUDGET_SECONDS = 60
PLANNING_STEPS = ("plan", "review_plan")
READ_ONLY_STEPS = ("review_plan", "accept")
STEPS_WITH_PICTURES = (*PLANNING_STEPS, "implement", "accept")
HOLD_BY_FAILURE = {
    "quota": Reason.MODEL_QUOTA,
    "bad_key": Reason.MODEL_KEY,
    "rejected": Reason.MODEL_REJECTED,
}


class AnyResult(BaseModel):
    """One schema for all results, of which the prompt names the part to fill. It keeps the provider's cache valid."""

    plan: Plan | None
    work: WorkResult | None
    review: ReviewResult | None


RESULT_KEYS: dict[type[AgentResult], str] = {Plan: "plan", WorkResult: "work", ReviewResult: "review"}


@dataclass(frozen=True)
class AgentRequest(Generic[R]):
    """What an agent is asked, and what its result must be."""

    step: AgentStep
    result_type: type[R]
    criteria: Mapping[int, str]
    diff: str | None = None
    """The change to be judged. Whoever is shown one must give a verdict on each criterion."""
    diff_since: str | None = None
    """What has changed since this judge's last round, if it has had one."""


class LedgerMeter:
    """Connects the model gateway to the ledger: it reserves each request's cost, and then settles it."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self.refusal: Hold | None = None

    async def reserve(self, likely: Spend) -> int | None:
        runtime, claim = self._context.runtime, self._context.claim
        budgets = runtime.settings.budgets
        daily = Amount(**dict(budgets.user_day)), Amount(**dict(budgets.installation_day))
        ticket = await runtime.store.ledger.reserve(
            claim.workflow.id,
            claim.milestone,
            asdict(likely),
            *daily,
            runtime.shared_budget(self._context.repo_key),
        )
        if isinstance(ticket, Hold):
            self.refusal = ticket
            return None
        return ticket

    async def settle(self, ticket: int, actual: Spend) -> None:
        await self._context.runtime.store.ledger.settle(ticket, asdict(actual))


async def call_agent(context: TaskContext, workspace: Workspace, request: AgentRequest[R]) -> R:
    """Call the task's agent, and return its validated result.

    A missing or invalid result never passes: it is asked for again, and in the end raises TaskFailed.
    """
    line, complaint = _LineAgent(context, workspace, request), None
    await line.restore_session()
    try:
        for _ in range(RESULT_TRIES):
            result = _validated(context, request, await line.call(complaint))
            if isinstance(result, Plan):
                line.note_sections({"plan": prompts.digest(result)})
            if not isinstance(result, str):
                break
            complaint = result
            context.log_activity("error", complaint)
        else:
            raise halt(
                End(Reason.AGENT_FAILED, f"It gave no usable result in {RESULT_TRIES} tries. {complaint}")
            )
    except TaskFailed:
        await line.save_session()
        raise
    await line.save_session()
    return result


def _validated(context: TaskContext, request: AgentRequest[R], reply: AgentReply) -> R | str:
    if reply.result is None:
        return "There was no result: end with one JSON object that fits the schema, as the prompt says."
    if len(json.dumps(reply.result)) > MAX_RESULT:
        return f"The result has more than {MAX_RESULT:,} characters; make it much shorter."
    try:
        result = request.result_type.model_validate(_redacted(reply.result, context.runtime.redact))
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, each['loc'])) or 'result'}: {each['msg']}" for each in error.errors()]
        return clip(f"The result does not fit the schema. {'; '.join(faults)}", 1000)
    if request.diff is not None and isinstance(result, ReviewResult):
        return missing_verdicts(result, request.criteria) or result
    return result


def _redacted(value: object, redact: Callable[[str], str], depth: int = 4) -> object:
    """Redact and clip each string, since the result is stored with the workflow. No schema is nested deeper."""
    match value:
        case str():
            return clip(redact(value), MAX_TEXT).replace("\0", "").encode(errors="replace").decode()
        case list() if depth:
            return [_redacted(each, redact, depth - 1) for each in value]
        case dict() if depth:
            return {key: _redacted(each, redact, depth - 1) for key, each in value.items()}
    return value


class _LineAgent(Generic[R]):
    """The agent of one session line, for the length of one request."""

    def __init__(self, context: TaskContext, workspace: Workspace, request: AgentRequest[R]) -> None:
        self._context = context
        self._workspace = workspace
        self._request = request
        self._name = require(context.line)
        self._choice = context.request.agents[self._name]
        self._session = context.workflow.engine.sessions.get(self._name)
        self._is_restored = False
        self._seconds = seconds_left(context.workflow) if request.step in PLANNING_STEPS else None
        agent = context.runtime.agent(self._choice.name)
        if problem := agent.problem() if agent else f"The settings have no [agents.{self._choice.name}].":
            raise halt(Hold(Reason.AGENT_UNAVAILABLE, problem))
        self._agent = require(agent)
        self._result_key = RESULT_KEYS.get(request.result_type) if self._agent.has_schema_in_prefix else None

    async def restore_session(self) -> None:
        """Bring the transcript to this machine, if it was last written on another."""
        runtime, id, name = self._context.runtime, self._context.workflow.id, self._name
        if self._session and runtime.disk.of(id).transcripts.get(name) != self._session.saved_after_task:
            for archive in await runtime.store.artifacts.load(id, SESSION + name):
                await runtime.workspaces.import_home(id, name, archive)
                self._is_restored = True

    async def save_session(self) -> None:
        runtime, id, name = self._context.runtime, self._context.workflow.id, self._name
        if (session := self._session) is None:
            return
        if archive := await runtime.workspaces.export_home(id, name, self._agent.transcript_paths):
            archive = await asyncio.to_thread(mask_secrets, archive, runtime.secrets())
        await runtime.store.workflows.record_in_task(
            self._context.claim,
            lambda workflow: workflow.with_engine(sessions={**workflow.engine.sessions, name: session}),
            saving={SESSION + name: archive},
        )
        runtime.disk.of(id).transcripts[name] = session.saved_after_task

    async def call(self, complaint: str | None) -> AgentReply:
        meter = LedgerMeter(self._context)
        reply = await self._call_once(meter, complaint)
        # Masking a secret in a saved transcript breaks the signature of its thinking blocks, which providers reject.
        is_unusable = reply.failure == "rejected" and self._is_restored
        if is_unusable or reply.failure in ("overflow", "session_lost"):
            self._context.log_activity(
                "error", "The transcript is full or lost, so the line starts a new one."
            )
            self._session = None
            reply = await self._call_once(meter, complaint)
        if reply.failure:
            raise self._failure(reply, meter)
        return reply

    async def _call_once(self, meter: LedgerMeter, complaint: str | None) -> AgentReply:
        context, request, session = self._context, self._request, self._session
        guides = await guides_at(context.mirror, context.base.commit)
        # A session that has just seen the prompt needs only to be told what was wrong with its result.
        shows_pictures = not (complaint and session)
        sections = prompts.Sections(session.sections if session else {})
        prompt = self._prompt(sections, guides)
        if complaint:
            prompt = prompts.again(None if session else prompt, complaint)
        call = AgentCall(
            step=request.step,
            instructions=context.runtime.redact(prompts.instructions(context.workflow, guides)),
            prompt=context.runtime.redact(prompt),
            schema=_schema_of(AnyResult if self._result_key else request.result_type),
            criteria=[{"id": id, "text": text} for id, text in request.criteria.items()],
            pictures=await self._pictures() if shows_pictures else {},
            session=session.id if session else None,
            fork=session.fork if session else False,
            cache_key=context.workflow.id,
        )
        context.log_activity("prompt", call.prompt)
        reply = await self._agent.call(
            call,
            run=partial(self._run, self._files(guides)),
            meter=meter,
            on_activity=lambda activity: context.log_activity(activity.kind, activity.text, MAX_TEXT),
            on_session=self._note_session,
            model=self._choice.model,
        )
        if reply.session:
            self._note_session(reply.session)
        # After a failure, nobody knows which version of a changed section the transcript ends with.
        changed = {name: each for name, each in sections.used.items() if sections.known.get(name) != each}
        self.note_sections(dict.fromkeys(changed, "") if reply.failure else changed)
        if self._result_key and isinstance(reply.result, dict):
            return replace(reply, result=reply.result.get(self._result_key))
        return reply

    def _prompt(self, sections: prompts.Sections, guides: Guides) -> str:
        request, workflow = self._request, self._context.workflow
        shown = {"criteria": request.criteria, "diff": request.diff, "diff_since": request.diff_since}
        return prompts.for_call(
            request.step, workflow, self._name, sections, self._result_key, guides=guides, **shown
        )

    def note_sections(self, digests: Mapping[str, str]) -> None:
        if self._session:
            self._session = replace(self._session, sections={**self._session.sections, **digests})

    def _note_session(self, id: str) -> None:
        last = self._session
        sections = last.sections if last and (last.fork or last.id == id) else {}
        number = require(self._context.workflow.task).number
        self._session = Session(id=id, saved_after_task=number, sections=sections)

    def _files(self, guides: Guides) -> dict[str, bytes]:
        """The files that the prompt names."""
        request = self._request
        texts = {prompts.DIFF_FILE: request.diff, prompts.SINCE_FILE: request.diff_since}
        texts |= {f"issue-{each.number}.md": each.text for each in self._context.request.linked_issues}
        if self._session:
            # The program may have compacted the transcript, and so lost what the prompt does not repeat.
            texts[prompts.PROMPT_FILE] = self._context.runtime.redact(
                self._prompt(prompts.Sections(), guides)
            )
        return guides.files | {
            name: text.encode(errors="replace") for name, text in texts.items() if text is not None
        }

    async def _run(
        self, files: Mapping[str, bytes], launch: Launch, on_line: Callable[[bytes], None]
    ) -> LaunchResult:
        return await self._context.run(
            self._workspace,
            replace(launch, files={**files, **launch.files}),
            egress=self._context.egress(any_public=self._request.step == "setup"),
            seconds=self._seconds,
            line=self._name,
            read_only=self._request.step in READ_ONLY_STEPS,
            on_line=on_line,
        )

    async def _pictures(self) -> dict[str, bytes]:
        workflow = self._context.workflow
        if workflow.subject.is_local:
            return {}
        if self._request.step in STEPS_WITH_PICTURES:
            urls = [*workflow.request.pictures, *pictures_in(workflow.feedback.received)]
        else:
            urls = pictures_in(workflow.feedback.pending if self._request.step == "repair" else ())
        fetched = [await self._context.tracker.download_picture(url) for url in urls]
        return {f"picture-{number}": picture for number, picture in enumerate(fetched, 1) if picture}

    def _failure(self, reply: AgentReply, meter: LedgerMeter) -> TaskFailed:
        context = self._context
        detail, now = clip(context.runtime.redact(reply.detail or str(reply.failure)), 1000), context.now
        if reply.failure == "budget":
            until = now + UNREADABLE_BUDGET_SECONDS
            return halt(
                meter.refusal or Hold(Reason.DAILY_BUDGET, "The budgets cannot be read.", until=until)
            )
        if reply.failure == "busy":
            return TaskFailed(
                detail,
                lambda workflow: retries.after_busy_model(
                    workflow, detail, reply.retry_after, now, was_served=reply.was_served
                ),
            )
        if reason := HOLD_BY_FAILURE.get(reply.failure or ""):
            return halt(Hold(reason, detail))
        if reply.outcome and reply.outcome.stopped_by == "time":
            if self._seconds is not None and self._seconds <= context.settings.sandbox.seconds:
                return halt(Hold(Reason.PLANNING_TIMEOUT))
            return halt(Hold(Reason.RESOURCE_LIMIT, "sandbox.seconds"))
        return failed_attempt(detail)


@cache
def _schema_of(result_type: type[BaseModel]) -> Mapping[str, Any]:
    return result_type.model_json_schema()
