"""The keys of `[policy]` and of a repository's `.mergewright.toml`."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from policy.forge import MergeMethod

POLICY_FILE = ".mergewright.toml"


class Mode(StrEnum):
    """In order of how far each goes."""

    PLAN_ONLY = "plan-only"
    NO_PUSH = "no-push"
    DRAFT = "draft"
    MERGE = "merge"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Command(Section):
    name: str
    run: str
    paths: tuple[str, ...] = ("**",)
    proof: bool = False
    timeout_seconds: int = Field(1800, gt=0)


class Service(Section):
    name: str
    run: str
    ready: str | None = None
    env: dict[str, str] = {}


class Policy(Section):
    mode: Mode = Mode.DRAFT
    setup: str | None = None
    commands: tuple[Command, ...] = ()
    services: tuple[Service, ...] = ()
    pre_commit: str | None = None
    egress: tuple[str, ...] = ()

    forbidden_paths: tuple[str, ...] = ()
    approval_paths: tuple[str, ...] = ()
    test_paths: tuple[str, ...] = ()
    max_changed_files: int = 60
    max_file_bytes: int = 1 << 20
    max_total_bytes: int = 5 << 20

    budget_usd: float = 10
    budget_tokens: int = 50_000_000
    budget_requests: int = 2000

    plan_approval: bool = False
    strangers: Literal["draft", "refuse"] = "draft"
    acceptance: bool = True
    commit_title: str = "{title}"
    sign_off: bool = False
    merge_method: MergeMethod | None = None

    plan_rounds: int = 2
    planning_seconds: int = 1800
    local_repairs: int = 3
    review_rounds: int = 3
    ci_repairs: int = 5
    agent_attempts: int = 3
    model_backoff_seconds: int = 1800
    checks_appear_seconds: int = 1200
    checks_finish_seconds: int = 3 * 3600
    machine_wait_seconds: int = 6 * 3600
    active_seconds: int = 24 * 3600
    max_syncs: int = 3
    max_ejections: int = 2
