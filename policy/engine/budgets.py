"""Budgets: whether one more model request may be made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from policy.config.keys import Policy
from policy.days import DAY, day_of
from policy.model.holds import Hold, Reason
from policy.model.workflow import Workflow


@dataclass(frozen=True, slots=True)
class Amount:
    """An amount of model usage."""

    usd: float = 0
    tokens: int = 0
    requests: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Accounts:
    """An amount for each of the three budgets: either their limits, or what has been spent. Days are UTC."""

    workflow: Amount
    user_day: Amount
    installation_day: Amount


@dataclass(frozen=True, slots=True, kw_only=True)
class SharedBudget:
    """The dollars that a group of repositories may spend in a day. `covers` takes a repo key."""

    setting: str
    usd: float
    covers: Callable[[str], bool]


def ceiling(policy: Policy) -> float:
    """The highest budget that anyone but the operator may set."""
    return max(policy.max_budget_usd, policy.budget_usd)


def workflow_budget(workflow: Workflow) -> Amount:
    """The workflow's limits. Raising the cost limit raises the token and request limits in proportion."""
    policy = workflow.policy
    usd = policy.budget_usd if workflow.controls.budget_usd is None else workflow.controls.budget_usd
    if workflow.controls.is_budget_capped:
        # It may have been set before the policy was read.
        usd = min(usd, ceiling(policy))
    scale = max(usd / policy.budget_usd, 1) if policy.budget_usd else 1
    return Amount(usd, int(policy.budget_tokens * scale), int(policy.budget_requests * scale))


def refusal(spent: Accounts, limits: Accounts, likely: Amount, now: float) -> Hold | None:
    if over := _overrun(spent.workflow, limits.workflow, likely):
        return Hold(Reason.WORKFLOW_BUDGET, f"The next request would pass the limit of {over}.")
    for name in ("user_day", "installation_day"):
        if over := _overrun(getattr(spent, name), getattr(limits, name), likely):
            return _until_tomorrow(over, f"budgets.{name}", now)
    return None


def of_family(root: Workflow, hold: Hold) -> Hold:
    """The hold for a child when its root's budget is spent. In an evaluation, that is not the attempt's failure."""
    is_evaluation = root.evaluation is not None and hold.reason is Reason.WORKFLOW_BUDGET
    return replace(hold, reason=Reason.EVAL_BUDGET) if is_evaluation else hold


def shared_refusal(
    budget: SharedBudget, spent: Mapping[str, float], likely: Amount, now: float
) -> Hold | None:
    """`spent` has today's dollars by repo key."""
    total = sum(usd for repo_key, usd in spent.items() if budget.covers(repo_key))
    over = _overrun(Amount(total), Amount(budget.usd), Amount(likely.usd))
    return _until_tomorrow(over, budget.setting, now) if over else None


def _until_tomorrow(limit: str, setting: str, now: float) -> Hold:
    detail = f"The next request would pass {limit} ({setting})."
    return Hold(Reason.DAILY_BUDGET, detail, until=(day_of(now) + 1) * DAY)


def _overrun(spent: Amount, limit: Amount, likely: Amount) -> str | None:
    if spent.usd + likely.usd > limit.usd:
        return f"${limit.usd:,.2f}"
    if spent.tokens + likely.tokens > limit.tokens:
        return f"{limit.tokens:,} tokens"
    if spent.requests + likely.requests > limit.requests:
        return f"{limit.requests:,} requests"
    return None
