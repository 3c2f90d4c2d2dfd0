"""The tables that the request path writes.

They have no foreign keys, each of which would lock a shared row for every insert. JSON is kept as
text, so that it replays byte for byte.
"""

import sqlalchemy as sa

from counterlend.database.columns import Instant, TextUuid, metadata, personal, recorded_at

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", TextUuid, primary_key=True),
    recorded_at(),
    sa.Column("product", sa.Text, nullable=False),
    # Keyed hashes, which outlive erasure.
    sa.Column("application_key", sa.LargeBinary, nullable=False),
    sa.Column("applicant_token", sa.LargeBinary),
    sa.Column("fingerprint", sa.LargeBinary, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    # Counts an application's stored revisions from 1, so two that race cannot both be next.
    sa.Column("sequence", sa.Integer, nullable=False),
    sa.Column("release_id", sa.BigInteger, nullable=False),
    sa.Column("model_version", sa.Integer, nullable=False),
    sa.Column("policy_version", sa.Integer, nullable=False),
    sa.Column("key_id", sa.Text, nullable=False),
    sa.Column("mode", sa.Text, nullable=False),
    sa.Column("decision", sa.Text, nullable=False),
    sa.Column("policy_decision", sa.Text, nullable=False),
    sa.Column("ruled", sa.Boolean, nullable=False),
    sa.Column("pd", sa.Double, nullable=False),
    sa.Column("score", sa.Integer, nullable=False),
    sa.Column("amount", sa.Double),
    sa.Column("expected_loss", sa.Double),
    sa.Column("ticket", sa.Integer),  # set on the one decision that used the ticket
    sa.Column("probability", sa.Double, nullable=False),
    sa.Column("drawn", sa.Boolean, nullable=False),
    personal("application_id"),
    personal("applicant_id"),
    personal("features"),
    personal("groups"),
    personal("reasons"),  # the policy's, also when the holdout overrode it
    personal("warnings"),
    sa.Column("erased_at", Instant),
    # When a review or a revision took a referral out of the queue. It only keeps that index short.
    sa.Column("dequeued_at", Instant),
    sa.Index(None, "application_key", "sequence", unique=True),
    sa.Index(None, "applicant_token", "ticket", unique=True),
    sa.Index(None, "product", "id"),
    sa.Index(None, "product", "model_version", "id"),
)

# Literals, since a database cannot match a bound parameter to a partial index.
IS_ADVERSE = decisions.c.decision != sa.literal_column("'approve'")
IS_QUEUED = sa.and_(
    decisions.c.decision == sa.literal_column("'refer'"),
    decisions.c.mode == sa.literal_column("'live'"),
    decisions.c.erased_at.is_(None),
    decisions.c.dequeued_at.is_(None),
)
sa.Index(
    "ix_decisions_adverse",
    *decisions.c["product", "decision", "id"],
    sqlite_where=IS_ADVERSE,
    postgresql_where=IS_ADVERSE,
)
sa.Index(
    "ix_decisions_queued",
    *decisions.c["product", "id"],
    sqlite_where=IS_QUEUED,
    postgresql_where=IS_QUEUED,
)

holdout_draws = sa.Table(
    "holdout_draws",
    metadata,
    sa.Column("decision_id", TextUuid, primary_key=True),
    recorded_at(),
    sa.Column("product", sa.Text, nullable=False),
    sa.Column("probability", sa.Double, nullable=False),
    sa.Column("policy_decision", sa.Text, nullable=False),
    # Set on an application's first override only. The month's spending is their sum, or count.
    sa.Column("charged_cents", sa.BigInteger),
    sa.Column("lease_id", sa.Text),
    sa.Column("debit", sa.BigInteger, nullable=False),  # from the lease, in its unit
    sa.Index(None, "product", "recorded_at"),
    sa.Index(None, "product", "decision_id"),
)

budget_leases = sa.Table(
    "budget_leases",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("product", sa.Text, nullable=False),
    sa.Column("month", sa.Date, nullable=False),
    sa.Column("unit", sa.Text, nullable=False),
    sa.Column("remaining", sa.BigInteger, nullable=False),
    sa.Column("expires_at", Instant, nullable=False),
    # Fails the insert of a worker that spends a lease which was taken back.
    sa.CheckConstraint("remaining >= 0", name="not_overspent"),
    sa.Index(None, "product", "month"),
)

counterfactuals = sa.Table(
    "counterfactuals",
    metadata,
    sa.Column("id", TextUuid, primary_key=True),
    recorded_at(),
    sa.Column("product", sa.Text, nullable=False),
    sa.Column("release_id", sa.BigInteger, nullable=False),
    sa.Column("key_id", sa.Text, nullable=False),
    sa.Column("decision_id", TextUuid, index=True),
    personal("answer"),
    personal("features"),  # null when they are the decision's
    personal("intervention"),
    sa.Column("erased_at", Instant),
)
