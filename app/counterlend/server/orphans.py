"""How every child process starts: with our logging, and bound to end when its parent does."""

import gc
import multiprocessing
import os
import signal
import threading

from counterlend.logs import configure_logging


def start_child() -> None:
    configure_logging()
    gc.set_threshold(200_000)  # as in a command: imports and reports make many objects that last
    threading.Thread(target=_stop_with_parent, daemon=True).start()


def _stop_with_parent() -> None:
    """An orphan would hold the port, and keep a new server from starting."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
