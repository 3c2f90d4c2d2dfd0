"""Estimates that people rely on, and the latest check of what each assumes."""

import sqlalchemy as sa

from counterlend.database.columns import Instant, SerialId, metadata, recorded_at

registered_estimates = sa.Table(
    "registered_estimates",
    metadata,
    sa.Column("id", SerialId, primary_key=True),
    recorded_at(),
    sa.Column("product", sa.Text, nullable=False, index=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("question", sa.Text, nullable=False),  # JSON
    sa.Column("assumption", sa.Text, nullable=False),
    sa.Column("reading", sa.Text, nullable=False),
    sa.Column("retired_at", Instant),
)

identification_checks = sa.Table(
    "identification_checks",
    metadata,
    sa.Column("product", sa.Text, primary_key=True),
    # A registration, one model's effect or the holdout: a newer one never inherits a result.
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("reading", sa.Text, nullable=False),
    sa.Column("statistic", sa.Double),
    sa.Column("p_value", sa.Double),
    sa.Column("checked_at", Instant, nullable=False),
)
