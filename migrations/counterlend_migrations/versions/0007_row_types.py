"""PostgreSQL types for the rows that requests store, so that a group travels as one array.

A table's own type would do, but a later column would then break the replicas still running.
"""

from alembic import op

revision = "0007"
down_revision = "0006"

_FIELDS = {
    "decisions": """id uuid, recorded_at timestamptz, product text, application_key bytea,
        applicant_token bytea, fingerprint bytea, revision integer, sequence integer,
        release_id bigint, model_version integer, policy_version integer, key_id text, mode text,
        decision text, policy_decision text, ruled boolean, pd float8, score integer, amount float8,
        expected_loss float8, ticket integer, probability float8, drawn boolean,
        application_id text, applicant_id text, features text, groups text, reasons text,
        warnings text""",
    "holdout_draws": """decision_id uuid, recorded_at timestamptz, product text, probability float8,
        policy_decision text, charged_cents bigint, lease_id text, debit bigint""",
    "counterfactuals": """id uuid, recorded_at timestamptz, product text, release_id bigint,
        key_id text, decision_id uuid, answer text, features text, intervention text""",
}


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for table, fields in _FIELDS.items():
            op.execute(f"CREATE TYPE new_{table} AS ({fields})")
