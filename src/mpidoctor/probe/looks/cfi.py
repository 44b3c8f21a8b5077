"""Call frame information: how to get from a function's registers to its caller's.

libdw reads the rules and we apply them, so that one reading serves every rank wherever it has
loaded the file, and so that we learn which register is lacking.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable
from ctypes import POINTER, byref, c_bool, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

from . import libdw
from .machine import Machine

_DEREF, _PLUS_UCONST, _LIT0, _BREG0 = 0x06, 0x23, 0x30, 0x70
_REGX, _BREGX, _CALL_FRAME_CFA, _STACK_VALUE = 0x90, 0x92, 0x9C, 0x9F
_CONSTANTS = range(0x08, 0x12)
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x22: operator.add,
    0x24: lambda value, bits: value << (bits & 63),
    0x2A: operator.ge,
}

Expression = tuple[tuple[int, int, int], ...]
Registers = dict[int, int]
# Raises LookupError where there is nothing to read.
ReadWord = Callable[[int], int]


class Rule(NamedTuple):
    # The caller's stack pointer.
    cfa: Expression
    # Where the registers are that the function has put away.
    saved: dict[int, Expression]
    return_register: int
    is_outermost: bool
    # The "caller" was interrupted by a signal, and made no call.
    is_signal: bool
    # The first address for which the rule holds.
    start: int


def read_rule(dw: ctypes.CDLL, module: int, address: int, machine: Machine) -> Rule | None:
    bias, frame = c_uint64(), c_void_p()
    for table_of in (dw.dwfl_module_eh_cfi, dw.dwfl_module_dwarf_cfi):
        table = table_of(module, byref(bias))
        if table and not dw.dwarf_cfi_addrframe(table, address - bias.value, byref(frame)):
            break
    else:
        return None
    start, is_signal = c_uint64(), c_bool()
    return_register = dw.dwarf_frame_info(frame, byref(start), None, byref(is_signal))
    room, operations, count = (libdw.Operation * 3)(), POINTER(libdw.Operation)(), c_size_t()

    def expression(has_failed: int) -> Expression:
        found = [] if has_failed else operations[: count.value]
        return tuple((each.atom, each.number, each.number2) for each in found)

    cfa = expression(dw.dwarf_frame_cfa(frame, byref(operations), byref(count)))
    saved = {}
    for register in (*machine.kept, return_register):
        failed = dw.dwarf_frame_register(frame, register, room, byref(operations), byref(count))
        if place := expression(failed):
            saved[register] = place
    # No operations mean "undefined" with a pointer, and "unchanged" without.
    is_outermost = return_register not in saved and bool(operations)
    libdw.free(frame)
    return Rule(
        cfa, saved, return_register, is_outermost, is_signal.value, start.value + bias.value
    )


def step(
    rule: Rule, registers: Registers, read: ReadWord, machine: Machine
) -> tuple[int, Registers]:
    """The caller's pc and registers. Raises LookupError if something needed is unknown."""
    cfa = _evaluate(rule.cfa, registers, read, 0)
    caller = {number: registers[number] for number in machine.kept if number in registers}
    for number, place in rule.saved.items():
        try:
            value = _evaluate(place, registers, read, cfa)
            caller[number] = value if place[-1][0] in (_STACK_VALUE, _REGX) else read(value)
        except LookupError:
            caller.pop(number, None)
    caller[machine.stack_pointer] = cfa
    if rule.return_register in rule.saved:
        return caller.pop(rule.return_register) & machine.address_mask, caller
    return registers[rule.return_register] & machine.address_mask, caller


def return_address_above(rule: Rule, frame_pointer: int) -> int:
    """How far above the frame pointer it lies: in the next word, except in some assembly."""
    place = rule.saved.get(rule.return_register, ())
    no_memory: dict[int, int] = {}
    try:
        cfa = _evaluate(rule.cfa, {frame_pointer: 0}, no_memory.__getitem__, 0)
        return _evaluate(place, {}, no_memory.__getitem__, cfa)
    except LookupError:
        return 8


def _evaluate(expression: Expression, registers: Registers, read: ReadWord, cfa: int) -> int:
    stack: list[int] = []
    for atom, number, second in expression:
        if atom == _CALL_FRAME_CFA:
            stack.append(cfa)
        elif atom == _PLUS_UCONST:
            stack[-1] += number
        elif atom == _BREGX:
            stack.append(registers[number] + second)
        elif atom == _REGX:
            stack.append(registers[number])
        elif _BREG0 <= atom < _BREG0 + 32:
            stack.append(registers[atom - _BREG0] + number)
        elif _LIT0 <= atom < _LIT0 + 32:
            stack.append(atom - _LIT0)
        elif atom in _CONSTANTS:
            stack.append(number)
        elif atom == _DEREF:
            stack.append(read(stack.pop()))
        elif atom != _STACK_VALUE:
            right = stack.pop()
            stack.append(_BINARY[atom](stack.pop(), right))
    return stack[-1]
