"""Why `check --strict` or `check --against` failed. Public JSON, so fields are only ever added."""

from typing import Literal, Optional

from msgspec import Struct


class Failure(Struct, frozen=True):
    kind: Literal["finding", "mpi-trial", "silent-node", "missing-node", "changed", "odd-node"]
    text: str
    nodes: Optional[str]
    # Of a change. None is not set, or not known.
    what: Optional[str] = None
    good: Optional[str] = None
    bad: Optional[str] = None
