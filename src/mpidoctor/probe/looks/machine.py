"""What differs between processors. Registers have their DWARF numbers."""

from __future__ import annotations

import os
from typing import NamedTuple


class Machine(NamedTuple):
    stack_pointer: int
    frame_pointer: int
    # Those that a function keeps for its caller, and that can therefore locate a frame.
    kept: tuple[int, ...]
    # The rest of a return address may be a signature.
    address_mask: int
    # The place of each register, and last of the pc, among the words that ptrace gives.
    ptrace_places: tuple[int, ...]
    # Likewise in a sample, which has the registers of the mask.
    sample_places: tuple[int, ...]
    sample_mask: int
    perf_event_open: int


_X86_64 = Machine(
    stack_pointer=7,
    frame_pointer=6,
    kept=(3, 6, 12, 13, 14, 15),
    address_mask=2**64 - 1,
    ptrace_places=(10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16),
    sample_places=(0, 3, 2, 1, 4, 5, 6, 7, *range(9, 17), 8),
    sample_mask=0xFF01FF,
    perf_event_open=298,
)
_AARCH64 = Machine(
    stack_pointer=31,
    frame_pointer=29,
    kept=tuple(range(19, 30)),
    address_mask=2**48 - 1,
    ptrace_places=tuple(range(33)),
    sample_places=tuple(range(33)),
    sample_mask=2**33 - 1,
    perf_event_open=241,
)

NAME = os.uname().machine
IS_X86 = NAME == "x86_64"
# None where stacks cannot be taken.
MACHINE = {"x86_64": _X86_64, "aarch64": _AARCH64}.get(NAME)
