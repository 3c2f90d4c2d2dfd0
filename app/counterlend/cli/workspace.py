"""The one place where commands are wired to the database and the registry."""

import getpass
from functools import cached_property
from typing import TYPE_CHECKING

from counterlend.clock import Clock, system_clock
from counterlend.settings import Settings

if TYPE_CHECKING:
    from counterlend.database.actions import Actor
    from counterlend.database.connection import Database
    from counterlend.registry.aliases import Aliases
    from counterlend.registry.client import Registry


class Workspace:
    """Each part is imported and opened on first use."""

    def __init__(self, settings: Settings | None = None, clock: Clock = system_clock) -> None:
        self.settings = settings or Settings.from_environment()
        self.clock = clock

    @cached_property
    def database(self) -> Database:
        from counterlend.database.migrate import open_database

        return open_database(self.settings)

    @cached_property
    def registry(self) -> Registry:
        from counterlend.registry.client import Registry

        return Registry(self.settings)

    @cached_property
    def aliases(self) -> Aliases:
        from counterlend.registry.aliases import Aliases

        return Aliases(self.database, self.registry, self.actor)

    @cached_property
    def actor(self) -> Actor:
        from counterlend.database.actions import Actor

        return Actor(f"user {getpass.getuser()}", self.clock)
