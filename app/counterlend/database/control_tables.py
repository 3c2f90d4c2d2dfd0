"""The tables that say what is live and who may call."""

import sqlalchemy as sa

from counterlend.database.columns import Instant, SerialId, metadata, recorded_at

# The one row per product that changes. Locking it orders releases and budget leases.
products = sa.Table(
    "products",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("live_release_id", sa.BigInteger),
    sa.Column("paused", sa.Boolean, nullable=False, default=False),
    # Where MLflow's aliases last pointed, and the challenger if it can be served.
    sa.Column("alias_seen", sa.Integer),
    sa.Column("challenger_seen", sa.Integer),
    sa.Column("challenger", sa.Integer),
    recorded_at(),
)

bundles = sa.Table(
    "bundles",
    metadata,
    sa.Column("product", sa.ForeignKey("products.name"), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    recorded_at(),
)

releases = sa.Table(
    "releases",
    metadata,
    sa.Column("id", SerialId, primary_key=True),
    sa.Column("product", sa.Text, nullable=False, index=True),
    sa.Column("model_version", sa.Integer, nullable=False),
    sa.Column("policy_version", sa.Integer, nullable=False),
    sa.Column("definition", sa.Text, nullable=False),  # the whole product, as JSON
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("reason", sa.Text),
    sa.Column("overruled", sa.Text),  # the gate's objections, when it was forced
    recorded_at(),
    sa.ForeignKeyConstraint(["product", "model_version"], ["bundles.product", "bundles.version"]),
)

keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("products", sa.JSON(none_as_null=True)),  # null allows all
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("revoked_at", Instant),
    recorded_at(),
)

actions = sa.Table(
    "actions",
    metadata,
    sa.Column("id", SerialId, primary_key=True),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("product", sa.Text),
    sa.Column("detail", sa.JSON, nullable=False),
    recorded_at(),
)

secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("expires_at", Instant, nullable=False),
)
