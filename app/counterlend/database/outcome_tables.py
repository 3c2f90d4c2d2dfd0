"""What happens after a decision: reviews by people, and events on the loan."""

import sqlalchemy as sa

from counterlend.database.columns import Instant, TextUuid, metadata, personal, recorded_at

# Holds no identifier, so erasure leaves it alone. The first three columns name an event; of its
# rows, the one with the highest revision stands, unless that revision is also retracted.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("application_key", sa.LargeBinary, primary_key=True),
    sa.Column("occurred_on", sa.Date, primary_key=True),
    sa.Column("event", sa.Text, primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    sa.Column("retracted", sa.Boolean, primary_key=True),
    sa.Column("days_past_due", sa.Integer),
    sa.Column("amount", sa.Double),
    sa.Column("product", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),  # a key's id, or who ran the import
    recorded_at(),
    sqlite_with_rowid=False,
)

reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("id", TextUuid, primary_key=True),
    recorded_at(),
    sa.Column("product", sa.Text, nullable=False),
    sa.Column("decision_id", TextUuid, nullable=False),
    # Counts a decision's reviews from 1, so two that race cannot both be next.
    sa.Column("sequence", sa.Integer, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("decision", sa.Text, nullable=False),
    sa.Column("amount", sa.Double),
    sa.Column("key_id", sa.Text, nullable=False),
    sa.Column("reviewer", sa.Text, nullable=False),  # names staff, so it outlives the applicant
    personal("reasons"),
    personal("note"),
    sa.Column("erased_at", Instant),
    sa.Index(None, "decision_id", "sequence", unique=True),
    sa.Index(None, "product", "id"),
)
