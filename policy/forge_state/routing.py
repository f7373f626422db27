"""Routes events to workflows: an event wakes each workflow that shares an issue, pull, commit or branch with it."""

from collections.abc import Mapping

from policy.model.events import ForgeEvent, Topic, Trigger
from policy.model.holds import Reason
from policy.model.pipeline_names import FIX
from policy.model.request import Subject
from policy.model.workflow import Workflow

ALL_BUT_BASE = ~Topic.BASE


def storage_key_of(subject: Subject) -> str:
    return subject.storage_key or subject.repo_key


def addresses_of(item: ForgeEvent, repo_keys: Mapping[tuple[str, int], str]) -> list[str]:
    """`repo_keys` has the known repositories, by forge and id. An event may use a newer or older name for one."""
    repo_key = item.repo_key
    if item.repository_id is not None:
        if (item.forge, item.repository_id) not in repo_keys and repo_key in repo_keys.values():
            return []  # Another repository has taken the name.
        repo_key = repo_keys.get((item.forge, item.repository_id), repo_key)
    parts = {"issue": item.issue, "pull": item.pull, "commit": item.commit, "branch": item.branch}
    return [_address(repo_key, kind, name) for kind, name in parts.items() if name]


def needs_handling(item: ForgeEvent, routed: Topic) -> bool:
    """Whether an event needs more than a wake-up: it may start something, or is a command that nobody will read.

    `routed` are the topics of all the routes that the event has found.
    """
    is_stray_command = not routed and item.actor is not None and Topic.COMMENTS in item.topics
    triggers = item.triggers & ~Trigger.RED_CI if Topic.CI in routed else item.triggers
    return bool(item.may_start or triggers or item.button or is_stray_command)


def job_key(workflow: Workflow) -> str | None:
    """Names the job within its repository. Only one workflow at a time is at work on each."""
    subject = workflow.subject
    if subject.pull is None:
        return str(subject.issue) if subject.issue else None
    job = FIX if workflow.is_fix else f"{workflow.request.pipeline} {subject.base_branch}"
    return f"pull/{subject.pull} {job}"


def branch_key(workflow: Workflow) -> str:
    """Names the task branch within its repository. No branch has a colon in its name."""
    return ":".join(filter(None, (workflow.subject.fork, workflow.subject.branch)))


def pull_address(repo_key: str, number: int) -> str:
    return _address(repo_key, "pull", number)


def routes_to(workflow: Workflow) -> dict[str, Topic]:
    """The workflow's addresses, each with the topics that an event there can be about."""
    subject, publication = workflow.subject, workflow.publication
    writes = not workflow.ended and (workflow.is_fix or not workflow.is_on_given_pull)
    # Red CI may start a workflow only where none is routed the topic.
    without_ci = ALL_BUT_BASE & ~Topic.CI
    routes: list[tuple[str, object, Topic]] = [
        ("issue", subject.issue, ALL_BUT_BASE),
        ("pull", subject.pull, without_ci),
        (
            "pull",
            publication.pull.number if publication.pull else None,
            ALL_BUT_BASE if writes else without_ci,
        ),
    ]
    if writes:
        routes += [
            ("commit", publication.pushed, ALL_BUT_BASE),
            ("branch", None if subject.fork else subject.branch, Topic.PULL | Topic.CI),
        ]
        routes += [("branch", workflow.base.branch if workflow.base else None, Topic.BASE)]
        earlier_heads = [each for each in publication.earlier_heads if each != publication.pushed]
        routes += [("commit", each, Topic.COMMENTS) for each in earlier_heads]
        routes += [("commit", red_base_of(workflow), Topic.CI)]
    repo_key = subject.repo_key
    found = {_address(repo_key, kind, name): topics for kind, name, topics in routes if name}
    if workflow.reason is Reason.BLOCKED_BY_ISSUE:
        blockers = [each[1:] for each in workflow.observed.blockers if each.startswith("#")]
        found |= {_address(repo_key, "issue", number): Topic.ISSUE for number in blockers}
    return found


def red_base_of(workflow: Workflow) -> str | None:
    """The base commit whose CI the workflow waits for."""
    revision = workflow.revision
    return revision.tree_ref.merge_base if revision and workflow.reason is Reason.BASE_RED else None


def _address(repo_key: str, kind: str, name: object) -> str:
    return f"{repo_key} {kind} {name}"
