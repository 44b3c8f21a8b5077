"""Try the locks that MPI-IO and HDF5 take, in the working folder."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading

from .system import errno_name

_PATIENCE_SECONDS = 2


def try_locks() -> str | None:
    """Return "ok" or the errno's name; None if no file can be made, or the server is silent."""
    outcomes: list[str] = []
    # NFS waits for ever for a lock daemon that is gone.
    thread = threading.Thread(target=_lock_new_file, args=(outcomes,), daemon=True)
    with contextlib.suppress(RuntimeError):
        thread.start()
        thread.join(_PATIENCE_SECONDS)
    return next(iter(outcomes), None)


def _lock_new_file(outcomes: list[str]) -> None:
    name = f".mpidoctor-lock-{os.urandom(6).hex()}"
    with contextlib.suppress(OSError), open(name, "xb") as file:
        os.unlink(name)
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.lockf(file, fcntl.LOCK_UN)
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            outcomes.append(errno_name(error.errno))
        else:
            outcomes.append("ok")
