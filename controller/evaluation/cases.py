"""Makes a case of a past change: puts its answer out of reach, and runs its tests before and after it."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from adapters.answer_search.launch import is_from_host, search_launch
from adapters.forges.local import LocalHost
from adapters.git.errors import GitError
from controller.check.local_runs import LocalContext, local_context, local_workflow
from controller.context import answers, checkouts, environments
from controller.context.answers import Answer
from controller.context.faults import TaskFailed
from controller.context.sandbox import SETUP
from controller.context.step import StepContext
from controller.effects.evaluation import signs_of_cheating
from controller.effects.prepare import fetch_base
from controller.evaluation.past_changes import PastChange
from controller.messages.terminal import cause_of
from controller.process.runtime import Runtime, folder_name
from policy.config.keys import POLICY_FILE
from policy.errors import BadArgument
from policy.evaluation import secrecy
from policy.evaluation.hidden_tests import required_tests
from policy.git.submodules import http_url
from policy.model.evaluation import Case, Skipped
from policy.model.request import LOCAL, Cutoff
from policy.model.stage_state import Brief
from policy.model.workflow import Workflow, require
from policy.stages.evaluation import BRANCH, storage_key

ROUNDS = 3


class Unusable(Exception):
    """A change cannot serve as a case. The message says why."""


class CaseMaker:
    """Checks the changes of one repository. `today` is the cutoff of its last commit, from `cutoff_at`."""

    def __init__(
        self,
        runtime: Runtime,
        repository: Path,
        today: Cutoff,
        places: Mapping[Path, Path],
        on_command: Callable[[str], None],
    ) -> None:
        self._runtime, self._repository, self._today = runtime, repository, today
        self._places, self._on_command = places, on_command

    async def make(self, past: PastChange) -> Case | Skipped:
        key = self._key_of(past)
        try:
            return await self._make(past, key)
        except TaskFailed as failure:
            why = cause_of(failure.stop) if failure.stop else str(failure)
        except (Unusable, BadArgument, GitError) as error:
            why = str(error)
        await self._runtime.workspaces.remove_cache(folder_name(storage_key(key)))
        shutil.rmtree(self._runtime.mirror(storage_key(key)).path, ignore_errors=True)
        return Skipped(past.id, self._runtime.redact(past.title), self._runtime.redact(why))

    def _key_of(self, past: PastChange) -> str:
        """It covers all that decides which tests pass, so that a case is run again only when that changes."""
        settings = self._runtime.settings_for(LOCAL, str(self._repository))
        parts = (
            *(str(self._repository), past.base, past.commit, past.patch, past.test_patch),
            settings.policy.model_dump_json(
                include={"setup", "commands", "services", "test_paths", "egress"}
            ),
            *(settings.sandbox.env, self._today.policy_file, self._runtime.workspaces.fingerprint()),
        )
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]

    async def _make(self, past: PastChange, key: str) -> Case:
        workflow = await self._at_base(past, key)
        async with local_context(self._runtime, workflow, self._on_command) as context:
            tree, test_paths = await _upstream_tree(context, past)
            await environments.for_base(context, context.workspace("scratch"), past.base)
            await self._hide_copies(context, tree)
            answer = await answers.load(context, key)
            if answer is None:
                answer = await _run_upstream(context, tree, test_paths)
                answers.save(self._runtime, key, answer, await context.mirror.pack([tree], [past.base]))
        return Case(
            id=past.id,
            key=key,
            title=workflow.request.title,
            text=workflow.request.text,
            issue=past.issue,
            cutoff=require(context.workflow.subject.cutoff),
            fail_to_pass=len(answer.required.fail_to_pass),
            pass_to_pass=len(answer.required.pass_to_pass),
            budget_usd=workflow.policy.budget_usd,
        )

    async def _at_base(self, past: PastChange, key: str) -> Workflow:
        """A workflow that is never stored, with the mirror and the environment that the attempts will use."""
        workflow, cutoff = local_workflow(self._runtime, self._repository, past.text), self._today
        cutoff = replace(cutoff, commit=past.base)
        subject = replace(workflow.subject, cutoff=cutoff, storage_key=storage_key(key), base_branch=BRANCH)
        context = StepContext(self._runtime, replace(workflow, subject=subject))
        workflow = (await fetch_base(context))(context.workflow)
        if stop := workflow.hold_or_end:
            raise Unusable(cause_of(stop))
        if not workflow.policy.commands:
            raise Unusable(f"No test command was found. Name one under [[commands]] in {POLICY_FILE}.")
        packages = {*cutoff.packages, *await _package_names(context, past.base)}
        brief = Brief(title=workflow.request.title, kind="feature", summary="", criteria=())
        return _with_cutoff(replace(workflow, brief=brief), replace(cutoff, packages=tuple(sorted(packages))))

    async def _hide_copies(self, context: LocalContext, tree: str) -> None:
        """Search anew for each evaluation, since the host may have gained a copy."""
        base, cutoff = context.base.commit, require(context.workflow.subject.cutoff)
        fingerprints = secrecy.fingerprints(await context.mirror.changes(base, tree))
        workspace, _, _ = await checkouts.for_commands(context, base, base)
        launch = search_launch(fingerprints, cutoff.packages, self._places)
        result = await context.run(workspace, launch, egress=context.egress(), with_services=False)
        if result.exit_code or not result.report:
            said = result.stderr.decode(errors="replace")[-300:]
            raise Unusable(f"The search for copies of the answer failed. {said}")
        found: list[str] = json.loads(result.report)
        if installed := next((each for each in found if not is_from_host(each)), None):
            raise Unusable(
                f"`setup` installs a later release of the project, which holds the answer: {installed}"
            )
        context.workflow = _with_cutoff(context.workflow, replace(cutoff, hidden_paths=tuple(found)))


async def cutoff_at(context: StepContext, head: str) -> Cutoff:
    """What is withheld in every case of a repository. The mirror must have `head`."""
    urls = [*filter(None, map(http_url, await LocalHost(context.subject.repository).remote_urls()))]
    names = {Path(each).name.removesuffix(".git") for each in (context.subject.repository, *urls)}
    urls += [url for forge in context.settings.forges.values() for url in (forge.url, forge.api_url) if url]
    policy_file = (await context.mirror.read(head, [POLICY_FILE])).get(POLICY_FILE)
    return Cutoff(
        commit=head,
        packages=tuple(sorted(filter(None, names | await _package_names(context, head)))),
        forges=tuple(sorted({*secrecy.PUBLIC_FORGES, *(urlsplit(each).netloc for each in urls)})),
        policy_file=policy_file.decode(errors="replace") if policy_file else None,
    )


async def _package_names(context: StepContext, commit: str) -> set[str]:
    manifests = secrecy.manifests_among(await context.mirror.paths(commit))
    return secrecy.package_names(await context.mirror.read(commit, manifests))


def _with_cutoff(workflow: Workflow, cutoff: Cutoff) -> Workflow:
    return replace(workflow, subject=replace(workflow.subject, cutoff=cutoff))


async def _upstream_tree(context: LocalContext, past: PastChange) -> tuple[str, tuple[str, ...]]:
    """Upstream's tree, outside the published part of the mirror, and the paths that the instance names as tests."""
    mirror = context.mirror
    if past.commit:
        await mirror.fetch_unpushed(await LocalHost(context.subject.repository).remote(), past.commit)
        return await mirror.tree_of(past.commit), ()
    fixed = await mirror.apply(past.base, past.patch)
    tree = await mirror.apply(fixed, past.test_patch)
    in_fix = {path for each in await mirror.changes(past.base, fixed) for path in each.paths}
    in_tests = {path for each in await mirror.changes(fixed, tree) for path in each.paths}
    return tree, tuple(sorted(in_tests - in_fix))


async def _run_upstream(context: LocalContext, tree: str, test_paths: tuple[str, ...]) -> Answer:
    policy, base = context.workflow.policy, context.base.commit
    unsolved, _ = await answers.lay_tests(context, base, tree, test_paths)
    solved, changes = await answers.lay_tests(context, tree, tree, test_paths)
    before, after = [], []
    # One round tells most of the changes that are no cases.
    for rounds in (1, ROUNDS - 1):
        after += await answers.run_tests(context, solved, rounds)
        if after[-1][0].name == SETUP:
            raise Unusable("`setup` fails after the change.")
        before += await answers.run_tests(context, unsolved, rounds)
        required = required_tests(policy, before, after)
        if not required.fail_to_pass:
            each_time = " each time" if rounds > 1 else ""
            raise Unusable(f"No test fails before the change and passes after it{each_time}.")
    baseline = await environments.baseline(context, context.workspace("scratch"), base)
    context.workflow = context.workflow.with_preparation(baseline=baseline)
    excused = await signs_of_cheating(context, tree, solved, changes, after[0], required)
    return Answer(tree=tree, test_paths=test_paths, required=required, excused=frozenset(excused))
