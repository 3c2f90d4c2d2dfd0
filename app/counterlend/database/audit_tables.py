"""Legal holds, and the challenger's shadow scores."""

import sqlalchemy as sa

from counterlend.database.columns import Instant, SerialId, TextUuid, metadata, recorded_at

legal_holds = sa.Table(
    "legal_holds",
    metadata,
    sa.Column("id", SerialId, primary_key=True),
    recorded_at(),
    sa.Column("product", sa.Text, nullable=False),
    # An applicant's token or an application's key. Null holds the whole product.
    sa.Column("subject", sa.LargeBinary),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("reason", sa.Text),  # may name the applicant, so lifting the hold blanks it
    sa.Column("lifted_at", Instant),
)

shadow_scores = sa.Table(
    "shadow_scores",
    metadata,
    sa.Column("product", sa.Text, primary_key=True),
    sa.Column("model_version", sa.Integer, primary_key=True),
    sa.Column("decision_id", TextUuid, primary_key=True),
    # Both are null where the request lacked something that the challenger needs.
    sa.Column("pd", sa.Double),
    sa.Column("decision", sa.Text),  # under the policy that made the real decision
    recorded_at(),
    sqlite_with_rowid=False,
)
