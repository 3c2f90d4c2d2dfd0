"""What the console keeps: the latest result of each scheduled report, and who is signed in."""

import sqlalchemy as sa

from counterlend.database.columns import Instant, metadata

stored_reports = sa.Table(
    "stored_reports",
    metadata,
    sa.Column("product", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("asked_at", Instant),
    sa.Column("asked_under", sa.BigInteger),  # the release that was live then
    # The last run that succeeded. A later failure leaves it in place.
    sa.Column("computed_at", Instant),
    sa.Column("result", sa.Text),  # JSON
    sa.Column("failure", sa.Text),  # of the last run; null if it succeeded
)

sessions = sa.Table(
    "console_sessions",
    metadata,
    sa.Column("digest", sa.LargeBinary, primary_key=True),  # of the token, which is never stored
    sa.Column("key_id", sa.Text, nullable=False),
    sa.Column("is_link", sa.Boolean, nullable=False),  # signs in, and opens no page
    sa.Column("expires_at", Instant, nullable=False),
)
