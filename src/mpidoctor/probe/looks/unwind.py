"""Walk a copy of a thread's stack."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from . import calls, cfi
from .address_space import AddressSpace, Location
from .callees import callees
from .machine import IS_X86, Machine
from .thread import Snapshot

_MOST_FRAMES = 200
# How far above a function's fixed variables its frame pointer is sought: past automatic arrays.
_SEARCH_BYTES, _SEARCH_STEP_BYTES = 8 << 20, 1 << 14
_X86_PC = 16


class Frame(NamedTuple):
    pc: int
    # Of the instruction that is under way: for a caller, within its call.
    location: Location
    has_called: bool


def unwind(space: AddressSpace, snapshot: Snapshot, machine: Machine) -> list[Frame]:
    """Innermost first. It ends early rather than go on from a doubtful frame."""
    frames, _ = _Walk(space, snapshot, machine).outwards(snapshot.pc, snapshot.registers, False)
    return frames


class _Walk:
    def __init__(self, space: AddressSpace, snapshot: Snapshot, machine: Machine) -> None:
        self._space, self._machine = space, machine
        self._copy, self._base = snapshot.stack, snapshot.registers[machine.stack_pointer]

    def outwards(
        self, pc: int, registers: cfi.Registers, has_called: bool
    ) -> tuple[list[Frame], bool]:
        """The frames from here on, and whether they reach the thread's first function."""
        frames: list[Frame] = []
        while len(frames) < _MOST_FRAMES:
            location = self._space.locate(pc - has_called)
            if not location:
                return frames, False
            frame = Frame(pc, location, has_called)
            frames.append(frame)
            rule = location.module.rule_at(location.address, self._machine)
            if rule and rule.is_outermost:
                return frames, True
            try:
                if not rule:
                    raise LookupError(pc)
                known = {**registers, _X86_PC: pc} if IS_X86 else registers
                pc, registers = cfi.step(rule, known, self._word, self._machine)
            except LookupError:
                rest = self._guess(frame, rule, registers)
                return frames + rest, bool(rest)
            has_called = not rule.is_signal
        return frames, True

    def _guess(self, frame: Frame, rule: cfi.Rule | None, registers: cfi.Registers) -> list[Frame]:
        """The callers of a frame that lacks its rule or its frame pointer; none if in doubt."""
        for pc, caller in self._candidates(frame, rule, registers):
            location = self._space.locate(pc - 1)
            if (
                not location
                or calls.call_before(location.module.image, location.address + 1) is None
            ):
                continue
            # Old return addresses lie about in uninitialised variables. The right one follows a
            # call of this function, or else a computed call that this function did not lead to.
            chain = callees(self._space, pc, frame.location)
            if rule and chain and not chain[-1].covers(frame.location):
                continue
            rest, is_whole = self.outwards(pc, caller, True)
            if is_whole and (chain or _function(frame) not in map(_function, rest)):
                return rest
        return []

    def _candidates(
        self, frame: Frame, rule: cfi.Rule | None, registers: cfi.Registers
    ) -> Iterator[tuple[int, cfi.Registers]]:
        machine = self._machine
        sp, fp = registers[machine.stack_pointer], registers.get(machine.frame_pointer)
        try:
            if rule and fp is None:
                lowest = sp + calls.fixed_frame_bytes(frame.location.module.image, rule.start)
                distance = cfi.return_address_above(rule, machine.frame_pointer)
                for slot in self._slots_with_code(lowest + distance):
                    guessed = {**registers, machine.frame_pointer: slot - distance}
                    try:
                        yield cfi.step(rule, guessed, self._word, machine)
                    except LookupError:
                        continue
            elif not rule and IS_X86:
                if not frame.has_called:  # A stub, or a leaf written in assembly.
                    yield self._word(sp), {**registers, machine.stack_pointer: sp + 8}
                if fp and fp >= sp:
                    above = {machine.stack_pointer: fp + 16, machine.frame_pointer: self._word(fp)}
                    yield self._word(fp + 8), above
        except LookupError:
            return

    def _slots_with_code(self, lowest: int) -> Iterator[int]:
        for start in range(lowest, lowest + _SEARCH_BYTES, _SEARCH_STEP_BYTES):
            data = self._bytes(start, _SEARCH_STEP_BYTES)
            for index, word in enumerate(memoryview(data[: len(data) // 8 * 8]).cast("Q")):
                if word and self._space.locate(word & self._machine.address_mask):
                    yield start + 8 * index
            if len(data) < _SEARCH_STEP_BYTES:
                return

    def _bytes(self, address: int, size: int) -> bytes:
        """Beyond the copy lie outer frames, which are read as they are now."""
        offset = address - self._base
        copied = self._copy[offset : offset + size] if offset >= 0 else b""
        if len(copied) == size:
            return copied
        return copied + self._space.memory.read(address + len(copied), size - len(copied))

    def _word(self, address: int) -> int:
        data = self._bytes(address, 8)
        if len(data) < 8:
            raise LookupError(address)
        return int(struct.unpack("Q", data)[0])


def _function(frame: Frame) -> tuple[str, range]:
    module, address = frame.location
    return module.path, module.function_at(address)
