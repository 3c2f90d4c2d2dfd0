"""Read a servicer's file of loan events."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.decisions.application import MAX_REVISION, Identities
from counterlend.errors import InvalidInputError
from counterlend.outcomes.events import MAX_DAYS_PAST_DUE, Outcome, Receipt, Report
from counterlend.outcomes.recording import Recorder
from counterlend.releases.release import live_release
from counterlend.tapes.grid import REMARK
from counterlend.tapes.reader import read_tape
from counterlend.tapes.tape import Checked, ColumnKind, Tape, left_out_notes
from counterlend_models.documents import did_you_mean
from counterlend_models.holdout.labels import EVENTS
from counterlend_models.product import MAX_MONEY
from counterlend_models.tape_settings import TapeSettings, status_key

_KINDS: dict[str, ColumnKind] = {
    "application_id": "text",
    "event": "text",
    "occurred_on": "date",
    "days_past_due": "number",
    "amount": "number",
    "revision": "number",
    "retracted": "boolean",
}
_REQUIRED = [name for name, field in Outcome.model_fields.items() if field.is_required()]
_EVENTS = {status_key(event): event for event in EVENTS}
_ROWS_AT_ONCE = 10_000
_ONE_CELL = "The row is a single cell of text. Separate its values, or delete it if it is a remark."


def import_outcomes(
    database: Database,
    actor: Actor,
    name: str,
    file: Path,
    settings: TapeSettings,
    progress: Callable[[str], None],
) -> tuple[Receipt, list[str]]:
    """Return the receipt, whose rows are numbered as a spreadsheet shows them, and any notes."""
    with database.read() as connection:
        product = live_release(connection, name).product
    progress(f"Reading {file.name}")
    tape = read_tape(file, expect=_KINDS, settings=settings)
    unread, receipt = _unread_columns(tape), Receipt()
    # A lost default would count as a good loan, so no line of text is taken for a mere remark.
    for row in tape.remarks:
        receipt.refuse(row, "application_id", _ONE_CELL)
    rows = len(tape) + len(tape.remarks)
    recorder = Recorder(database, Identities.load(database), actor.clock, product, actor.name)
    recorder.record_in_key_order(
        _in_key_order(_sound_rows(tape, receipt), partial(recorder.identities.application, name)),
        receipt,
        lambda done: progress(f"{done.stored + done.repeated + done.refused:,} of {rows:,}"),
    )
    counts = {"stored": receipt.stored, "repeated": receipt.repeated, "refused": receipt.refused}
    with database.write() as connection:
        actor.record(connection, "outcomes imported", name, **counts)
    skipped = left_out_notes({why: n for why, n in tape.left_out.items() if why != REMARK})
    return receipt, [
        *tape.notes,
        *skipped,
        *([f"Not read: {', '.join(unread)}."] if unread else []),
    ]


def _unread_columns(tape: Tape) -> list[str]:
    read = {tape.find(name) for name in _KINDS if name in _REQUIRED or name in tape}
    unread = [name for name in tape.names if name not in read]
    # Skipping a misspelt `retracted` would store each retraction as the event that it denies.
    if "retracted" not in tape:
        for name in unread:
            if hint := "retr" in name.lower() and did_you_mean(name.lower(), ["retracted"]):
                raise InvalidInputError(f"{tape.source} has a column {name!r}.{hint}")
    return unread


def _sound_rows(tape: Tape, receipt: Receipt) -> pl.DataFrame:
    """The rows whose cells are sound. The rest go on the receipt, each with its first fault."""
    absent = Checked(*(pl.Series(dtype=kind).clear(len(tape)) for kind in (pl.Float64, pl.String)))
    cells = {
        name: tape.checked(name, kind) if name in tape else absent for name, kind in _KINDS.items()
    }
    spelled = cells["event"].values.drop_nulls().unique()
    events = {text: _EVENTS.get(status_key(text), "") for text in spelled}
    frame = pl.DataFrame({"row": tape.row_numbers} | {n: c.values for n, c in cells.items()})
    frame = frame.with_columns(pl.col("event").replace(events))
    faults = frame.select(
        pl.coalesce(pl.lit(checked.faults) + ".", _out_of_range(name)).alias(name)
        for name, checked in cells.items()
    )
    faulty = faults.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    for row, messages in zip(
        frame["row"].filter(faulty), faults.filter(faulty).iter_rows(), strict=True
    ):
        name, message = next(pair for pair in zip(_KINDS, messages, strict=True) if pair[1])
        # The reader's advice is worded for a loan tape and its product file.
        message = message.replace("under [tape]", "with --tape")
        message = message.replace(", or list a feature's code in its sentinels", "")
        receipt.refuse(row, name, message[0].upper() + message[1:])
    return frame.filter(~faulty).with_columns(
        pl.col("days_past_due").cast(pl.Int64),
        pl.col("revision").cast(pl.Int64).fill_null(1),
        pl.col("retracted").cast(pl.Boolean).fill_null(False),
    )


def _in_key_order(
    rows: pl.DataFrame, key: Callable[[str], bytes]
) -> Iterator[tuple[bytes, Report]]:
    """Only a few rows are Python objects at any time."""
    parts = rows.iter_slices(_ROWS_AT_ONCE)
    hashed = (
        pl.Series(map(key, part["application_id"].to_list()), dtype=pl.Binary) for part in parts
    )
    keys = pl.concat([pl.Series(dtype=pl.Binary), *hashed], rechunk=True)
    rows = rows.with_columns(key=keys).sort("key", maintain_order=True)
    for part in rows.iter_slices(_ROWS_AT_ONCE):
        cells = zip(*(part[name].to_list() for name in Report._fields), strict=True)
        yield from zip(part["key"].to_list(), map(Report._make, cells), strict=True)


def _out_of_range(name: str) -> pl.Expr:
    value = pl.col(name)

    def whole(low: int, high: int) -> tuple[pl.Expr, str]:
        wrong = ~value.is_between(low, high) | (value != value.floor())
        return wrong, f"Should be a whole number from {low} to {high:,}."

    wrong, message = {
        "event": (value == "", f"Should be one of {', '.join(EVENTS)}."),
        "days_past_due": whole(0, MAX_DAYS_PAST_DUE),
        "amount": (~value.is_between(0, MAX_MONEY), f"Should be from 0 to {MAX_MONEY:,.0f}."),
        "revision": whole(1, MAX_REVISION),
    }.get(name, (pl.lit(False), ""))
    missing = value.is_null() & (name in _REQUIRED)
    return pl.when(missing).then(pl.lit("Required.")).when(wrong).then(pl.lit(message))
