"""Where work on the parts of a Parquet folder runs: on a Dask cluster, or in this process."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from counterlend.errors import InvalidInputError, UnavailableError

_CONNECT_SECONDS = 10


class Runner(Protocol):
    """As Dask's client: what `submit` returns may be an argument of a later task."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...

    def gather(self, results: list[Any], /) -> list[Any]: ...


class _Here:
    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any:
        return function(*arguments)

    def gather(self, results: list[Any], /) -> list[Any]:
        return results


class _Dask:
    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any:
        # Dask would otherwise reuse a result for the same path, though the file has changed.
        return self._client.submit(function, *arguments, pure=False)

    def gather(self, results: list[Any], /) -> list[Any]:
        return list(self._client.gather(results))


@contextlib.contextmanager
def runner_at(scheduler: str | None) -> Iterator[Runner]:
    if scheduler is None:
        yield _Here()
        return
    try:
        import distributed
    except ImportError:
        raise InvalidInputError("--scheduler needs Dask: pip install 'counterlend[dask]'") from None
    dask: Any = distributed
    try:
        client = dask.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError, TypeError:
        raise InvalidInputError("--scheduler takes an address such as tcp://HOST:8786.") from None
    except OSError:
        raise UnavailableError(f"No Dask scheduler answered within {_CONNECT_SECONDS} s.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            yield _Dask(client)
        except TimeoutError:
            raise UnavailableError("The Dask scheduler has no workers.") from None
        except dask.KilledWorker:
            raise UnavailableError(
                "Dask's workers died on one part. They may need more memory."
            ) from None


def parquet_parts(path: Path) -> list[Path]:
    """In order of name, without what writers leave beside their data, such as `_temporary`."""
    root = path.resolve()
    found = [root] if root.is_file() and root.suffix.lower() == ".parquet" else []
    found += [
        part
        for part in root.rglob("*.parquet")
        if part.is_file()
        and not any(name.startswith(("_", ".")) for name in part.relative_to(root).parts)
    ]
    return sorted(found)


def require_parts(path: Path) -> list[Path]:
    if parts := parquet_parts(path):
        return parts
    raise InvalidInputError(
        f"{path} is no folder of Parquet files. A cluster needs one that every worker can read."
    )
