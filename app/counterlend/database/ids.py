"""Identifiers that sort by time (UUID version 7, RFC 9562), so an index grows at its end."""

import random
from datetime import datetime

# Seeded by the system. Ids must be distinct, not secret: reading a record takes a key.
_NOISE = random.Random()


def new_ids(now: datetime, count: int) -> list[str]:
    """In ascending order."""
    # Twelve bits of the millisecond's fraction keep one caller's records in order.
    prefix = _prefix(now)
    noise = _NOISE.randbytes(8 * count).hex()
    return sorted(
        f"{prefix}-8{noise[at : at + 3]}-{noise[at + 4 : at + 16]}"
        for at in range(0, len(noise), 16)
    )


def first_id_at(moment: datetime) -> str:
    """Sorts after every id made before `moment`, and before every other."""
    return f"{_prefix(moment)}-0000-000000000000"


def _prefix(moment: datetime) -> str:
    milliseconds, microseconds = divmod(max(0, round(moment.timestamp() * 1e6)), 1_000)
    return f"{milliseconds >> 16:08x}-{milliseconds & 0xFFFF:04x}-7{microseconds * 4:03x}"
