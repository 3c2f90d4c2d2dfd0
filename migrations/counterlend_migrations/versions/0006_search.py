"""Indexes for the underwriters' queue and for each filter of the lists."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("dequeued_at", sa.DateTime(timezone=True)))
    op.drop_index("ix_decisions_referrals")
    op.execute(
        """UPDATE decisions SET dequeued_at = coalesce(
            (SELECT recorded_at FROM reviews WHERE decision_id = decisions.id AND sequence = 1),
            (SELECT recorded_at FROM decisions AS later
             WHERE application_key = decisions.application_key
             AND sequence = decisions.sequence + 1)
        ) WHERE decision = 'refer'"""
    )
    queued = "decision = 'refer' AND mode = 'live' AND erased_at IS NULL AND dequeued_at IS NULL"
    for name, columns, where in (
        ("ix_decisions_queued", ["product", "id"], queued),
        ("ix_decisions_adverse", ["product", "decision", "id"], "decision != 'approve'"),
    ):
        only = sa.text(where)
        op.create_index(name, "decisions", columns, sqlite_where=only, postgresql_where=only)
    op.create_index(
        "ix_decisions_product_model_version_id", "decisions", ["product", "model_version", "id"]
    )
    op.create_index("ix_reviews_product_id", "reviews", ["product", "id"])
    op.create_index(
        "ix_holdout_draws_product_decision_id", "holdout_draws", ["product", "decision_id"]
    )
