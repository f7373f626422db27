"""The schema. A change here needs a migration in `state/migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


def _serial() -> Column[int]:
    # SQLite counts up only a column whose type is exactly INTEGER.
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _owner(*, primary_key: bool = False) -> Column[str]:
    reference = ForeignKey("workflows.id", ondelete="CASCADE")
    return Column("workflow_id", Text, reference, nullable=False, primary_key=primary_key)


LIST_ORDER = ("created_at", "position", "id")
"""Lists sort by these, descending. A filter's index ends in them, so that a page needs no sort."""


# `document` is the workflow. `signals` to `worker` serve waking and fencing; the rest are copies, for queries.
workflows = Table(
    "workflows",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False, index=True),
    Column("updated_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("repo_key", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("user_key", Text, nullable=False),
    Column("actor", Text, nullable=False, server_default=""),
    Column("pipeline", Text, nullable=False, server_default="issue"),
    Column("model", Text, nullable=False, server_default=""),  # The main line's, or else its agent's name.
    Column("status", Text, nullable=False),
    Column("reason", Text, index=True),
    Column("needs_person", Boolean, nullable=False),
    Column("issue", BigInteger),
    Column("pull", BigInteger),
    Column("head", Text),
    Column("base_branch", Text),
    Column("red_base", Text),
    Column("parent_id", Text, index=True),  # A batch, or the workflow that it was forked or spawned from.
    Column("relation", Text),
    Column("position", Integer, nullable=False),
    Column("live_issue", Text, unique=True),
    Column("live_branch", Text, unique=True),
    Column("has_slot", Boolean, nullable=False, index=True),
    Column("has_merge_lock", Boolean, nullable=False, index=True),
    Column("task", Integer, index=True),
    Column("is_paused", Boolean, nullable=False),
    Column("listens", Integer, nullable=False),  # The bits of the topics whose events wake it.
    Column("signals", Integer, nullable=False, default=0),  # Those of the events that it has yet to see.
    Column("due_at", Double, index=True),
    Column("fence", Integer, nullable=False, default=0),
    Column("task_fence", Integer, nullable=False, default=0),
    Column("worker", Text),  # The process that began its latest task.
    Column("storage_key", Text),  # Names its mirror and caches. If null, `repo_key` does.
    Column("document", Text, nullable=False),
    Index(None, "issue", "repo_key"),
    Index(None, "repo_key", *LIST_ORDER),
    Index(None, "status", *LIST_ORDER),
    Index(None, "needs_person", *LIST_ORDER, "repo_key"),
    Index(None, "user_key", "ended_at"),
    Index(None, "ended_at", "repo_key", "status"),
)

# Which events wake which workflow. An address is `<repo key> <kind> <name>`, such as an issue or a commit.
routes = Table(
    "routes",
    metadata,
    Column("address", Text, primary_key=True),
    Column("workflow_id", Text, ForeignKey("workflows.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("topics", Integer, nullable=False),
)

revisions = Table(
    "revisions",
    metadata,
    _owner(primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("document", Text, nullable=False),
)

milestones = Table(
    "milestones",
    metadata,
    _serial(),
    _owner(),
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("kind", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("line", Text),
    Column("actor", Text),
    Column("error", Text),
    Column("commit_sha", Text),
    Column("old_tree", Text),
    Column("new_tree", Text),
    Column("stats", JSON(none_as_null=True)),
    Column("content", JSON, nullable=False),
    Column("checkpoint", Text),
    Index(None, "workflow_id"),
    sqlite_autoincrement=True,
)

events = Table(
    "events",
    metadata,
    _serial(),
    _owner(),
    Column("milestone_id", BigInteger),
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("line", Text),
    Column("text", Text, nullable=False),
    Index(None, "workflow_id", "id"),
    Index(None, "workflow_id", "milestone_id", "id", "line", "kind"),
    sqlite_autoincrement=True,
)

# No foreign key: deleting a workflow must not give a day's budget back.
charges = Table(
    "charges",
    metadata,
    _serial(),
    Column("workflow_id", Text, nullable=False),
    Column("milestone_id", BigInteger, nullable=False),
    Column("user_key", Text, nullable=False),
    # Empty for a workflow that was deleted before this column was added.
    Column("repo_key", Text, nullable=False, server_default=""),
    Column("day", Integer, nullable=False, index=True),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cache_read_tokens", BigInteger, nullable=False),
    Column("cache_write_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double, nullable=False),
    Column("is_estimate", Boolean, nullable=False),
    Index(None, "workflow_id", "milestone_id"),
    sqlite_autoincrement=True,
)

merges = Table(
    "merges",
    metadata,
    _owner(primary_key=True),
    Column("commit_sha", Text, primary_key=True),
    Column("merged_at", Double, nullable=False, index=True),
    Column("head", Text, nullable=False),
    Column("pull", BigInteger),
    Column("title", Text, nullable=False),
    Column("is_unchanged", Boolean, nullable=False),
    Column("reverted_by", Text),
)

# No foreign key: it outlives a deleted workflow. A line keeps the name that its repository had at the time.
audit = Table(
    "audit",
    metadata,
    _serial(),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("by_operator", Boolean),
    Column("action", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("workflow_id", Text, nullable=False),
    Column("repo_key", Text, nullable=False),
    Column("issue", BigInteger),
    Column("pull", BigInteger),
    sqlite_autoincrement=True,
)

# `address` is a hash, since the address is a secret. `due_at` is null once the message is sent or given up.
notifications = Table(
    "notifications",
    metadata,
    _serial(),
    _owner(),
    Column("occasion", Text, nullable=False),
    Column("address", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, index=True),
    Column("tries", Integer, nullable=False),
    Column("document", Text, nullable=False),
    Index(None, "workflow_id", "occasion", "address", unique=True),
    sqlite_autoincrement=True,
)

artifacts = Table(
    "artifacts",
    metadata,
    _owner(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("saved_at", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("received_at", Double, nullable=False),
    Column("due_at", Double, index=True),
    Column("tries", Integer, nullable=False, default=0),
    Column("document", Text, nullable=False),
    Column("refusal", Text),
)

# Page logins and personal API tokens. Only a hash of the secret is kept.
tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("user_key", Text, nullable=False, index=True),
    Column("login", Text),
    Column("name", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
)

# The name that each repository had when the forge was last asked. Other tables refer to it by `repo_key`.
repositories = Table(
    "repositories",
    metadata,
    Column("forge", Text, primary_key=True),
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("repo_key", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("former_names", JSON(none_as_null=True)),
)

# The account that each login of the `trusted` setting stands for: the first one that was seen with it.
trusted_accounts = Table(
    "trusted_accounts",
    metadata,
    Column("forge", Text, primary_key=True),
    Column("login", Text, primary_key=True),
    Column("id", BigInteger, nullable=False),
)

baselines = Table(
    "baselines",
    metadata,
    Column("key", Text, primary_key=True),
    Column("saved_at", Double, nullable=False),
    Column("document", Text, nullable=False),
)

# The labels, commands and heads that have been acted on, as `<repo key> <issue or pull request> <request id>`.
labellings = Table("labellings", metadata, Column("id", Text, primary_key=True))

polls = Table(
    "polls",
    metadata,
    Column("repo_key", Text, primary_key=True),
    Column("cursor", Text),
    Column("due_at", Double, nullable=False, index=True),
)
