"""Where the service keeps its state."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from counterlend.errors import InvalidInputError


@dataclass(frozen=True, slots=True)
class Settings:
    home: Path
    # Either may hold a password. Without them, both live in the home folder.
    database_url: str | None = field(default=None, repr=False)
    tracking_uri: str | None = field(default=None, repr=False)
    prepared_statements: bool = True

    @classmethod
    def from_environment(cls) -> Self:
        prepared = os.environ.get("COUNTERLEND_PREPARED_STATEMENTS", "true").lower()
        if prepared not in ("true", "false"):
            raise InvalidInputError("COUNTERLEND_PREPARED_STATEMENTS must be true or false.")
        return cls(
            home=Path(os.environ.get("COUNTERLEND_HOME") or ".counterlend").expanduser().resolve(),
            database_url=os.environ.get("COUNTERLEND_DATABASE_URL") or None,
            tracking_uri=os.environ.get("MLFLOW_TRACKING_URI") or None,
            prepared_statements=prepared == "true",
        )

    def in_home(self, name: str) -> Path:
        """A path in the home folder, which is created readable by its owner only."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.home / name
