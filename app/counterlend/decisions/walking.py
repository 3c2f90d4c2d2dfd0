"""Go through a product's decisions in order, holding neither a transaction nor all the rows."""

from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from counterlend.database.connection import Database
from counterlend.database.decision_tables import decisions
from counterlend.database.statements import in_order_of_id
from counterlend.decisions.records import SELECT_DECISIONS, Decision
from counterlend.releases.release import Archive, Release

_BLOCK_ROWS = 5_000
_SECONDS = 120


def walk_decisions(
    database: Database, product: str, *filters: sa.ColumnElement[bool]
) -> Iterator[tuple[Release, list[Decision]]]:
    """Blocks of decisions, each with the release that made them."""
    archive = Archive(database)
    after: list[sa.ColumnElement[bool]] = []
    while True:
        with database.read(_SECONDS) as connection:
            rest = SELECT_DECISIONS.where(*filters, *after)
            block = in_order_of_id(connection, rest, decisions.c.id, product).limit(_BLOCK_ROWS)
            rows = [Decision(*row) for row in connection.execute(block)]
        if not rows:
            return
        by_release = defaultdict(list)
        for row in rows:
            by_release[row.release_id].append(row)
        for release_id, made in by_release.items():
            yield archive.get(release_id), made
        after = [decisions.c.id > rows[-1].id]
