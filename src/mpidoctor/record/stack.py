"""The MPI software on a node."""

from msgspec import Struct


class Stack(Struct, frozen=True):
    pass
