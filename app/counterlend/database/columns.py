"""What every table shares."""

from datetime import UTC, datetime

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

# SQLite numbers rows by itself only in a column declared INTEGER.
SerialId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TextUuid = sa.Uuid(as_uuid=False)


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite would drop an offset without converting it."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, _: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, _: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def recorded_at() -> sa.Column[datetime]:
    return sa.Column("recorded_at", Instant, nullable=False)


def personal(name: str) -> sa.Column[str]:
    """A column that erasure blanks."""
    return sa.Column(name, sa.Text, info={"personal": True})
