"""Read from a caller's machine code which function it called."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from .image import Image
from .machine import IS_X86
from .module import Module

# x86-64: `call *OPERAND` in each of its lengths, and a stub of the procedure linkage table.
_INDIRECT_CALL = re.compile(
    rb"\xff([\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x53\x55-\x57].|\x54..|"
    rb"[\x15\x90-\x93\x95-\x97].{4}|[\x14\x94].{5})\Z",
    re.DOTALL,
)
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb.{4})?\xf2?\xff\x25(.{4})", re.DOTALL)
_JUMP = re.compile(rb"(?=(\xe9|\x0f[\x80-\x8f]|\xff\x25)(.{4}))", re.DOTALL)
# Pushes and `sub $N,%rsp`, as they follow the setting of the frame pointer.
_PROLOGUE = re.compile(
    rb"((?:\x41?[\x50-\x57])*)(?:\x48\x83\xec([\0-\x7f])|\x48\x81\xec(...[\0-\x7f]))?", re.DOTALL
)
_BTI_C = 0xD503245F
_LONGEST_FUNCTION_BYTES = 1 << 16


class Target(NamedTuple):
    """An address in the caller's module, or a slot there that holds one. Neither if computed."""

    address: int | None = None
    slot: int | None = None


def call_before(image: Image, return_address: int) -> Target | None:
    """None if no call ends there."""
    if not IS_X86:
        (word,) = struct.unpack("<I", image.read(return_address - 4, 4).ljust(4, b"\0"))
        if word >> 26 == 0b100101:  # bl
            return _through_stub(image, return_address - 4 + 4 * _signed(word, 26))
        return Target() if word & 0xFEFFF000 == 0xD63F0000 else None  # blr
    code = image.read(return_address - 7, 7)
    if len(code) < 7:
        return None
    address = return_address + struct.unpack("<i", code[3:])[0]
    if code[2] == 0xE8 and image.read(address, 1):
        return _through_stub(image, address)
    if code[1:3] == b"\xff\x15":
        return Target(slot=address)
    return Target() if _INDIRECT_CALL.search(code) else None


def tail_calls(module: Module, start: int) -> set[Target]:
    """The other functions to which the one at this address may jump."""
    image, function = module.image, module.function_at(start)
    code = image.read(start, min(len(function), _LONGEST_FUNCTION_BYTES))
    targets = set()
    if IS_X86:
        for jump in _JUMP.finditer(code):
            address = start + jump.end(2) + struct.unpack("<i", jump[2])[0]
            if jump[1] == b"\xff\x25":
                targets.add(Target(slot=address))
            elif address not in function:
                targets.add(_through_stub(image, address))
    else:
        for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) // 4 * 4])):
            address = start + 4 * (index + _signed(word, 26))
            if word >> 26 == 0b000101 and address not in function:  # b
                targets.add(_through_stub(image, address))
    # Bytes that only look like a jump lead to neither an import nor a function's start.
    return {
        target
        for target in targets
        if (target.slot and image.import_at(target.slot))
        or (target.address and module.starts_function(target.address))
    }


def fixed_frame_bytes(image: Image, after_frame_pointer: int) -> int:
    """How far a function's stack pointer lies below its frame pointer, at least."""
    found = _PROLOGUE.match(image.read(after_frame_pointer, 32)) if IS_X86 else None
    if not found:
        return 0
    pushes = len(found[1].replace(b"\x41", b""))
    return 8 * pushes + int.from_bytes(found[2] or found[3] or b"", "little")


def _through_stub(image: Image, address: int) -> Target:
    code = image.read(address, 20)
    if IS_X86:
        if stub := _STUB.match(code):
            return Target(slot=address + stub.end() + struct.unpack("<i", stub[1])[0])
        return Target(address)
    words = struct.unpack_from("<3I", code.ljust(12, b"\0"))
    skipped = int(words[0] == _BTI_C)
    page, load = words[skipped : skipped + 2]
    if page & 0x9F00001F != 0x90000010 or load & 0xFFC003FF != 0xF9400211:  # adrp x16; ldr x17
        return Target(address)
    pages = _signed((page >> 5 & 0x7FFFF) << 2 | page >> 29 & 3, 21)
    return Target(slot=((address + 4 * skipped >> 12) + pages << 12) + 8 * (load >> 10 & 0xFFF))


def _signed(word: int, bits: int) -> int:
    value = word & (1 << bits) - 1
    return value - (1 << bits) if value >> bits - 1 else value
