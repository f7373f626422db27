"""Indexes by which a list, a transcript or a total reads only its own rows."""

from alembic import op

revision = "0002"
down_revision = "0001"

REPLACED = (
    ("workflows", "place", "issue"),
    ("workflows", "status"),
    ("workflows", "user_key"),
    ("events", "workflow_id"),
    ("charges", "workflow_id"),
)
ADDED = (
    ("workflows", "issue", "place"),
    ("workflows", "place", "created_at", "position", "id"),
    ("workflows", "status", "created_at", "position", "id"),
    ("workflows", "needs_person", "created_at", "position", "id", "place"),
    ("workflows", "user_key", "ended_at"),
    ("workflows", "ended_at", "place", "status"),
    ("events", "workflow_id", "id"),
    ("events", "workflow_id", "milestone_id", "id", "line", "kind"),
    ("charges", "workflow_id", "milestone_id"),
)


def upgrade() -> None:
    for table, *columns in ADDED:
        op.create_index(op.f("_".join(("ix", table, *columns))), table, columns)
    for table, *columns in REPLACED:
        op.drop_index(op.f("_".join(("ix", table, *columns))), table)
