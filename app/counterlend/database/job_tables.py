"""The queue of slow work. Rows are few and short-lived, so it needs no index."""

import sqlalchemy as sa

from counterlend.database.columns import Instant, TextUuid, metadata, recorded_at

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", TextUuid, primary_key=True),
    recorded_at(),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("product", sa.Text, nullable=False),
    sa.Column("arguments", sa.Text, nullable=False),  # JSON, as is the result
    # Counts claims. Only the holder of the latest may finish the job.
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("claimed_until", Instant),
    sa.Column("finished_at", Instant),
    sa.Column("result", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("message", sa.Text),
)
