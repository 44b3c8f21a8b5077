"""A word about our own work, kept out of standard output."""

import sys

from mpidoctor.render.terminal import printable


def tell(text: str) -> None:
    print(f"mpidoctor: {printable(text)}", file=sys.stderr, flush=True)
