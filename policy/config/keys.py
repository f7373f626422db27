"""The keys of `[policy]` and of a repository's `.mergewright.toml`."""

import re
import unicodedata
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from policy.branch_names import typed_name
from policy.config.gate_names import GateName
from policy.days import DAY
from policy.languages.runner_commands import looks_like_tests
from policy.path_patterns import clean_pattern, matches
from policy.text.merge_holds import USUAL_HOLD_LABELS

POLICY_FILE = ".mergewright.toml"

RESERVED_NAMES = frozenset({*GateName, "pre-commit"})
"""The built-in gates and steps. Any other gate is a named command."""

DEFAULT_APPROVAL_PATHS = (
    # CI runs these with its secrets as soon as they are pushed.
    "/.{github,gitea,forgejo}/{workflows,actions}/",
    "{.gitlab-ci,*.gitlab-ci,.travis,.drone,.woodpecker,.cirrus,azure-pipelines,bitbucket-pipelines}.{yml,yaml}",
    "/.{gitlab/ci,circleci,buildkite,woodpecker}/",
    "{Jenkinsfile,appveyor.yml,.appveyor.yml}",
    # Who reviews, and what runs on a maintainer's machine.
    "CODEOWNERS",
    "{.pre-commit-config.yaml,.husky/,.githooks/}",
    # Where code comes from.
    "{.npmrc,.yarnrc,.yarnrc.yml,.pnpmfile.cjs,bunfig.toml,.pypirc,pip.conf,pip.ini,uv.toml,nuget.config}",
    "**/{.cargo/config,.cargo/config.toml,.mvn/,gradle/wrapper/}",
    "/{.gitmodules,.lfsconfig}",
    # Instructions for agents.
    "{AGENTS,AGENTS.override,CLAUDE,CLAUDE.local,QWEN,GEMINI}.md",
    "{.agents/,.claude/,.codex/,.qwen/,.gemini/,.cursor/,.cursorrules,.mcp.json}",
    "/.github/{copilot-instructions.md,instructions/}",
)

YEAR = 365 * DAY

MergeMethod = Literal["squash", "merge", "rebase"]


class Mode(StrEnum):
    """In order of how far each goes."""

    PLAN_ONLY = "plan-only"
    NO_PUSH = "no-push"
    DRAFT = "draft"
    MERGE = "merge"


def _keyword(value: object) -> object:
    if not isinstance(value, str):
        return value
    return re.sub(r"[\s_]+", "-", unicodedata.normalize("NFKC", value).strip().lower())


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number; write one, without quotes")
    return value


def _shell(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character; remove it")
    return text.strip()


def _not_empty(text: str) -> str:
    if not text:
        raise ValueError("is empty; write a shell command")
    return text


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[^\x00-\x1f`|<>]{0,59}", text := text.strip()):
        raise ValueError("is not a usable name; write up to 60 letters, digits, spaces and dashes")
    return text


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("is not a variable's name; use letters, digits and _")
    return name


Keyword = BeforeValidator(_keyword)


def _report_pattern(pattern: str) -> str:
    if pattern.startswith(("/", "!")) or ".." in pattern.split("/") or not pattern.strip() or "\0" in pattern:
        raise ValueError("must match files inside the repository, such as 'build/reports/*.xml'")
    return pattern


Whole = Annotated[int, BeforeValidator(_number)]
Amount = Annotated[float, BeforeValidator(_number)]
Shell = Annotated[str, AfterValidator(_shell)]
Script = Annotated[Shell, AfterValidator(_not_empty)]
Variable = Annotated[str, AfterValidator(_variable)]
Name = Annotated[str, AfterValidator(_name)]
Patterns = tuple[Annotated[str, AfterValidator(clean_pattern)], ...]


def _limit(default: int, description: str, *, least: int = 1, most: int = 10**12) -> Any:
    return Field(default, description=description, ge=least, le=most)


class Section(BaseModel):
    """A table of a settings file: immutable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, table: object) -> object:
        """Accept other spellings of a key, such as `Max-Changed-Files` for `max_changed_files`."""
        if not isinstance(table, dict):
            return table
        normalised: dict[object, object] = {}
        for typed, value in table.items():
            key = re.sub(r"[\s-]+", "_", str(typed).strip().lower())
            if key in normalised:
                raise ValueError(f"sets {key} twice; keep one")
            normalised[key if key in cls.model_fields else typed] = value
        return normalised


class GateCommand(Section):
    """A gate that passes when a shell command exits with 0 in a clean checkout."""

    name: Name = Field(description="The gate's name, which no built-in gate may have.")
    run: Script = Field(description="The shell command, run from the repository's root.")
    paths: Patterns = Field(
        ("**",), min_length=1, max_length=1000, description="It runs when a planned or changed path matches."
    )
    proof: bool = Field(
        False, description="The proof gate uses this command. Default: the first test command."
    )
    test_paths: Patterns = Field(
        ("**",), min_length=1, max_length=1000, description="The test files that it runs, for the proof gate."
    )
    report: Annotated[str, AfterValidator(_report_pattern)] | None = Field(
        None,
        description="A pattern, from the root, of the test reports that it writes. Default: found where possible.",
    )
    timeout_seconds: Whole = _limit(1800, "The gate fails after this long.", most=YEAR)

    @property
    def is_test(self) -> bool:
        return self.proof or looks_like_tests(self.name, self.run)

    def runs(self, test_file: str) -> bool:
        return matches(self.test_paths, test_file) and matches(self.paths, test_file)

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if _keyword(name) in RESERVED_NAMES:
            raise ValueError(f"{name!r} belongs to a built-in gate or step; choose another name")
        return name


class ServiceSpec(Section):
    """A program, such as a database, that runs inside each sandbox."""

    name: Name = Field(description="The service's name in logs.")
    run: Script = Field(description="The shell command that starts it.")
    ready: Shell | None = Field(None, description="A shell command that succeeds once it is ready.")
    env: dict[Variable, str] = Field({}, description="Variables that tell other programs where it is.")


class Policy(Section):
    """What Mergewright may do in a repository, and what a change must pass."""

    mode: Annotated[Mode, Keyword] = Field(Mode.DRAFT, description="How far a workflow goes.")
    base_branch: Annotated[str, AfterValidator(typed_name)] | None = Field(
        None, description="The branch that changes are for. Default: the default branch."
    )
    setup: Shell | None = Field(
        None, description="A shell command that installs dependencies; empty runs nothing. Default: inferred."
    )
    commands: tuple[GateCommand, ...] = Field(
        (), max_length=100, description="Gates that run a command. Default: inferred."
    )
    services: tuple[ServiceSpec, ...] = Field((), max_length=20, description="Started in each sandbox.")
    pre_commit: Shell | None = Field(
        None, description="A shell command that fixes the files given as its arguments. Default: inferred."
    )
    egress: tuple[str, ...] = Field((), description="Hosts to which agents and their code may send anything.")

    forbidden_paths: Patterns = Field(
        (), max_length=1000, description="Paths that no change may touch, beside the policy file."
    )
    approval_paths: Patterns = Field(
        (),
        max_length=1000,
        description="Paths whose changes need approval, beside CI files, CODEOWNERS, git hooks, "
        "submodule and registry settings, and agents' instructions.",
    )
    test_paths: Patterns = Field(
        (), max_length=1000, description="Where tests live, beside the usual places."
    )
    max_changed_files: Whole = _limit(60, "Files in one change.")
    max_file_bytes: Whole = _limit(1 << 20, "Bytes added to one file.")
    max_total_bytes: Whole = _limit(5 << 20, "Bytes added to all files.")

    budget_usd: Amount = Field(10, gt=0, allow_inf_nan=False, description="US dollars for one workflow.")
    max_budget_usd: Amount = Field(
        50, gt=0, allow_inf_nan=False, description="The most that anyone but the operator may raise that to."
    )
    budget_tokens: Whole = _limit(50_000_000, "Model tokens for one workflow.")
    budget_requests: Whole = _limit(2000, "Model requests for one workflow.")

    hold_labels: tuple[Annotated[str, Field(min_length=1, max_length=100)], ...] = Field(
        USUAL_HOLD_LABELS, max_length=100, description="No merge while one of these labels is set."
    )
    plan_approval: bool = Field(False, description="A person approves the plan before work starts.")
    strangers: Annotated[Literal["draft", "refuse"], Keyword] = Field(
        "draft", description="What happens to an untrusted author's issue or pull request."
    )
    review_pulls: bool = Field(False, description="Review each pull request unasked.")
    fix_bots: tuple[Annotated[str, Field(min_length=1, max_length=100)], ...] = Field(
        (), max_length=100, description="Accounts whose red pull requests are fixed unasked."
    )
    acceptance: bool = Field(True, description="Check the merged code before closing the issue.")
    small_changes: bool = Field(
        True, description="A small change takes the short path, with fewer agent calls."
    )
    instructions: str | None = Field(None, description="Text for every prompt.")
    commit_title: str = Field(
        "{title}",
        description="A commit's title. It holds `{title}` or `{lowercase_title}`, "
        "and may hold `{type}`, `{kind}` and `{issue}`. Default: as in the history.",
    )
    sign_off: bool = Field(
        False, description="Add a Signed-off-by line to each commit. Default: as in the history."
    )
    merge_method: Annotated[MergeMethod | None, Keyword] = Field(
        None, description="How to merge. Default: the first that the repository allows."
    )

    max_unreviewed: Whole = _limit(10, "Issues queue while this many pull requests await a first review.")
    plan_rounds: Whole = _limit(2, "Times that a plan is reviewed and refined.", least=0)
    planning_seconds: Whole = _limit(1800, "Time for planning.", most=YEAR)
    local_repairs: Whole = _limit(3, "Repairs after failed gates.", least=0)
    review_rounds: Whole = _limit(3, "Reviews before a person decides.")
    candidates: Whole = _limit(1, "Attempts from scratch, including the first.", most=10)
    ci_repairs: Whole = _limit(5, "Repairs after failed CI.", least=0)
    agent_attempts: Whole = _limit(3, "Tries of an agent call that fails.")
    model_backoff_seconds: Whole = _limit(1800, "Time to wait out a busy model.", least=0, most=YEAR)
    checks_appear_seconds: Whole = _limit(1200, "Time for required checks to appear.", most=YEAR)
    checks_finish_seconds: Whole = _limit(3 * 3600, "Time for checks to finish.", most=YEAR)
    machine_wait_seconds: Whole = _limit(6 * 3600, "Time for any other wait on a machine.", most=YEAR)
    active_seconds: Whole = _limit(24 * 3600, "Active time before a workflow is cancelled.", most=YEAR)
    max_syncs: Whole = _limit(3, "Syncs with the base in a row.", least=0)
    max_ejections: Whole = _limit(2, "Ejections from a merge queue.", least=0)

    inferred: SkipJsonSchema[tuple[Literal["setup", "commands", "pre_commit"], ...]] = ()
    """The keys that nobody set, and that were inferred from the base commit."""

    from_operator: SkipJsonSchema[tuple[str, ...]] = ()
    """The commands, by name, and "setup", whose text comes from the operator's settings and is not published."""

    def is_inferred(self, command: GateCommand) -> bool:
        """Whether a command was inferred. That happens only where no configured one is a proof command."""
        return "commands" in self.inferred and command.proof

    @field_validator("commands", "services")
    @classmethod
    def _unique_names(cls, entries: tuple[GateCommand | ServiceSpec, ...]) -> object:
        seen = set()
        for entry in entries:
            if entry.name.casefold() in seen:
                raise ValueError(f"has two entries named {entry.name!r}; rename one")
            seen.add(entry.name.casefold())
        return entries

    @field_validator("commit_title")
    @classmethod
    def _one_line_with_title(cls, template: str) -> str:
        template = template.strip()
        literal = re.sub(r"\{(title|lowercase_title|kind|type|issue)\}", "", template)
        if "title}" not in template or re.search(r"[{}\0\r\n]", literal):
            raise ValueError(
                "must be one line that holds {title} or {lowercase_title}; "
                "its other fields are {type}, {kind} and {issue}"
            )
        return template
