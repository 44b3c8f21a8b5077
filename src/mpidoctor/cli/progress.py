"""Show that long work goes on: on a terminal only, and only once it has taken a while."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING

from mpidoctor.render.terminal import printable

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 1.0


class Progress:
    """Nothing is left on the screen afterwards."""

    def __init__(self, text: str, is_wanted: bool = True) -> None:
        self._text = text
        self._timer = threading.Timer(_QUIET_SECONDS, self._show)
        self._live: Live | None = None
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._is_wanted = is_wanted and is_terminal and os.environ.get("TERM") != "dumb"

    def __enter__(self) -> Progress:
        try:
            if self._is_wanted:
                self._timer.start()
        except RuntimeError:  # At the limit on processes.
            self._is_wanted = False
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_wanted:
            self._timer.cancel()
            self._timer.join()
        if self._live:
            self._live.stop()

    def say(self, text: str) -> None:
        self._text = text

    def _show(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("line")

        def line() -> Spinner:
            spinner.text = Text(printable(self._text), no_wrap=True, overflow="ellipsis")
            return spinner

        console = Console(file=sys.stderr)
        self._live = Live(
            console=console,
            get_renderable=line,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
