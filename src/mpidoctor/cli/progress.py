"""Show that long work goes on: on a terminal only, and only once it has taken a while."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

from mpidoctor.render.terminal import printable

_QUIET_SECONDS, _TICK_SECONDS = 1.0, 0.25


class Progress:
    """One line, written over itself without escape codes, and wiped at the end."""

    def __init__(self, text: str, is_wanted: bool = True) -> None:
        self._text = text
        self._is_wanted = is_wanted and sys.stderr is not None and sys.stderr.isatty()
        self._is_done = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Progress:
        if self._is_wanted:
            with contextlib.suppress(RuntimeError):  # At the limit on processes.
                self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_done.set()
        if self._thread.is_alive():
            self._thread.join()

    def say(self, text: str) -> None:
        self._text = text

    def _show(self) -> None:
        started = time.monotonic()
        if self._is_done.wait(_QUIET_SECONDS):
            return
        with contextlib.suppress(OSError):
            width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
            while not self._is_done.is_set():
                line = f"mpidoctor: [{time.monotonic() - started:.0f} s] {printable(self._text)}"
                print(f"\r{line[:width]:{width}}", end="", file=sys.stderr, flush=True)
                self._is_done.wait(_TICK_SECONDS)
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
