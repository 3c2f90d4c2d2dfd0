"""A query's result as a polars frame, with no Python object per cell where that can be avoided."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any

import polars as pl
import sqlalchemy as sa

from counterlend.database.bulk import copy_out, driver_cursor

_FETCH_ROWS, _COPY_ROWS = 8_000, 20_000
_TYPES: dict[type, pl.DataType] = {
    bytes: pl.Binary(),
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    date: pl.Date(),
}
# As one integer, a key joins and sorts several times as fast.
APPLICATION_KEY = pl.col("application_key").bin.reinterpret(dtype=pl.Int128)


def stored_keys(keys: pl.Series) -> list[bytes]:
    """The inverse of APPLICATION_KEY."""
    return [key.to_bytes(16, "little", signed=True) for key in keys.to_list()]


def read_frame(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    decoded: Sequence[pl.Expr] = (),
) -> pl.DataFrame:
    return gathered(read_batches(connection, query, decoded))


def read_batches(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], decoded: Sequence[pl.Expr]
) -> Iterator[pl.DataFrame]:
    """At least one batch, with `decoded` computed on each, so bulky text is never held whole.

    Parameters are written into the statement, which COPY requires; none may be binary.
    """
    schema = {
        name: _TYPES[column.type.python_type] for name, column in query.selected_columns.items()
    }
    sql = str(query.compile(connection, compile_kwargs={"literal_binds": True}))
    read = _from_sqlite if connection.dialect.name == "sqlite" else _from_postgresql
    with driver_cursor(connection) as cursor:
        for batch in itertools.chain([pl.DataFrame(schema=schema)], read(cursor, sql, schema)):
            yield batch.with_columns(decoded)


def gathered(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    frame = pl.concat(batches, rechunk=False)
    # A column at a time, so that the whole is never held twice.
    return pl.DataFrame([frame.drop_in_place(name).rechunk() for name in frame.columns])


def _from_sqlite(cursor: Any, sql: str, schema: dict[str, pl.DataType]) -> Iterator[pl.DataFrame]:
    stored = {pl.Date(): pl.String(), pl.Boolean(): pl.Int64()}
    cursor.execute(sql)
    while rows := cursor.fetchmany(_FETCH_ROWS):
        cells = list(itertools.chain.from_iterable(rows))
        batch = pl.DataFrame(
            pl.Series(name, cells[index :: len(schema)], stored.get(kind, kind))
            for index, (name, kind) in enumerate(schema.items())
        )
        yield batch.select(
            pl.col(name).str.to_date("%Y-%m-%d") if kind == pl.Date else pl.col(name).cast(kind)
            for name, kind in schema.items()
        )


def _from_postgresql(
    cursor: Any, sql: str, schema: dict[str, pl.DataType]
) -> Iterator[pl.DataFrame]:
    # The text that follows depends on these, and a server may be set otherwise.
    cursor.execute(
        "SET LOCAL DateStyle = ISO; SET LOCAL bytea_output = hex; SET LOCAL extra_float_digits = 1;"
        # One core, like the process that reads it, so that decisions keep the others.
        "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off"
    )
    decoders = {
        pl.Binary(): lambda text: text.str.slice(2).str.decode("hex"),
        pl.Boolean(): lambda text: text == "t",
    }
    written = {name: pl.String() if kind in decoders else kind for name, kind in schema.items()}
    for text in copy_out(cursor, sql, _COPY_ROWS):
        yield pl.read_csv(io.BytesIO(text), has_header=False, schema=written).with_columns(
            decoders[kind](pl.col(name)) for name, kind in schema.items() if kind in decoders
        )
