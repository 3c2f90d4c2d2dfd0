"""Who is signed in. A session is a random token that stands for a key, and ends with it."""

import hashlib
import secrets
from datetime import timedelta

import sqlalchemy as sa

from counterlend.clock import Clock
from counterlend.database.actions import Actor
from counterlend.database.connection import Database
from counterlend.database.console_tables import sessions
from counterlend.database.control_tables import keys
from counterlend.keys.roles import Caller
from counterlend.keys.store import digest, load_callers

LASTS = timedelta(hours=12)
MAX_PER_KEY = 200


def start_session(
    database: Database, clock: Clock, caller: Caller, *, is_link: bool = False
) -> str:
    """Return its token. A link's token opens no page, and is exchanged for a session."""
    token, row = secrets.token_urlsafe(32), sessions.c
    newest = sa.select(row.digest).filter_by(key_id=caller.key_id).order_by(row.expires_at.desc())
    surplus = row.digest.in_(newest.offset(MAX_PER_KEY - 1))
    new = {"digest": digest(token.encode()), "key_id": caller.key_id, "is_link": is_link}
    with database.write() as connection:
        connection.execute(sa.delete(sessions).where((row.expires_at <= clock()) | surplus))
        connection.execute(sa.insert(sessions).values(**new, expires_at=clock() + LASTS))
        Actor(caller.signature, clock).record(connection, "link made" if is_link else "signed in")
    return token


def create_link(database: Database, clock: Clock, key: str) -> str:
    """A path that signs in as this key, for as long as a session lasts."""
    with database.read() as connection:
        caller = load_callers(connection)[digest(key.encode())]
    return f"/sign-in?link={start_session(database, clock, caller, is_link=True)}"


def find_caller(
    database: Database, clock: Clock, token: str, *, is_link: bool = False
) -> Caller | None:
    current = sa.select(sessions.c.key_id).filter_by(digest=digest(token.encode()), is_link=is_link)
    theirs = keys.c.id.in_(current.where(sessions.c.expires_at > clock()))
    with database.read() as connection:
        return next(iter(load_callers(connection, theirs).values()), None)


def end_session(database: Database, token: str) -> None:
    with database.write() as connection:
        connection.execute(sa.delete(sessions).filter_by(digest=digest(token.encode())))


def form_token(session_token: str) -> str:
    """What each form sends back. Another site cannot work it out, as it cannot read the cookie."""
    return hashlib.blake2s(session_token.encode(), person=b"forms").hexdigest()
