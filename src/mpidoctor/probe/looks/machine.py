"""What differs between processors. Registers have their DWARF numbers."""

from __future__ import annotations

import os
from typing import NamedTuple


class Machine(NamedTuple):
    stack_pointer: int
    frame_pointer: int
    # Those that a function keeps for its caller, and that can therefore locate a frame.
    kept: tuple[int, ...]
    # The place of each register among the words that ptrace gives.
    places: tuple[int, ...]
    pc_place: int
    # The rest of a return address may be a signature.
    address_mask: int


NAME = os.uname().machine
IS_X86 = NAME == "x86_64"
_X86_PLACES = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0)
# None where stacks cannot be taken.
MACHINE = {
    "x86_64": Machine(7, 6, (3, 6, 12, 13, 14, 15), _X86_PLACES, 16, 2**64 - 1),
    "aarch64": Machine(31, 29, tuple(range(19, 30)), tuple(range(32)), 32, 2**48 - 1),
}.get(NAME)
