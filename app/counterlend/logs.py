"""One JSON object per line on standard error, with no applicant data."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger


def _without_exception_text(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """Keep an exception's class and place. Its message may quote an applicant's values."""
    given = event.pop("exc_info", None)
    error = sys.exception() if given is True else given[1] if isinstance(given, tuple) else given
    if error:
        event["error"] = type(error).__name__
        frames = traceback.extract_tb(error.__traceback__)
        event["trace"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return event


_STEPS: list[Processor] = [
    structlog.stdlib.add_log_level,
    structlog.stdlib.add_logger_name,
    structlog.processors.TimeStamper(fmt="iso", utc=True),
    _without_exception_text,
]
_AS_JSON = structlog.processors.JSONRenderer()

# Not structlog's global logger, which until it is configured prints every local variable.
log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("counterlend"), [*_STEPS, _AS_JSON]
)


def configure_logging() -> None:
    """For a server's processes: show our routine events, and give libraries' the same form."""
    formatter, theirs = structlog.stdlib.ProcessorFormatter, logging.StreamHandler()
    theirs.setFormatter(
        formatter(foreign_pre_chain=_STEPS, processors=[formatter.remove_processors_meta, _AS_JSON])
    )
    logging.basicConfig(handlers=[theirs], level=logging.WARNING, force=True)
    ours = logging.getLogger("counterlend")
    ours.handlers, ours.propagate = [logging.StreamHandler()], False
    for name in ("counterlend", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
    # It logs a lost connection's traceback for every query that meets one.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
