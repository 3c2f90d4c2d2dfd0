"""Legal holds and shadow scores, and no copies of personal data in the planner's statistics."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_PERSONAL = {
    "decisions": ["application_id", "applicant_id", "features", "groups", "reasons", "warnings"],
    "counterfactuals": ["answer", "features", "intervention"],
    "reviews": ["reasons", "note"],
    "legal_holds": ["reason"],
}


def upgrade() -> None:
    op.create_table(
        "legal_holds",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("product", sa.Text(), nullable=False),
        sa.Column("subject", sa.LargeBinary()),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("lifted_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_legal_holds"),
    )
    op.create_table(
        "shadow_scores",
        sa.Column("product", sa.Text(), nullable=False),
        sa.Column("model_version", sa.Integer(), nullable=False),
        sa.Column("decision_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("pd", sa.Double()),
        sa.Column("decision", sa.Text()),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("product", "model_version", "decision_id", name="pk_shadow_scores"),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        for table, columns in _PERSONAL.items():
            for column in columns:
                op.execute(f'ALTER TABLE {table} ALTER COLUMN "{column}" SET STATISTICS 0')
