"""Read a large log: study each kind of line a few times, and only count the rest.

A line's shape is what is left without its digits, so a message keeps one shape across ranks,
times and addresses. The numbers that change its meaning (errnos, signals) are told apart
afterwards. Where there are more kinds than can be studied, the log is skimmed.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from mpidoctor.logs.hosts import host_pattern
from mpidoctor.logs.literals import LiteralSearch
from mpidoctor.logs.skim import Skimmer
from mpidoctor.logs.study import CODE, Allowance, Study, merged, study_cost
from mpidoctor.record.log import Hit

MAX_HOSTS = 100_000
_STUDIES_OF_A_SHAPE = 3
_LINES_BEFORE, _LINES_AFTER = 12, 40
_MESSAGE_BYTES = 2048
_SHORT_MESSAGE_BYTES, _ONE_MESSAGE_BYTES = 40, 400
_HOST_SLACK = 24
_LONG_LINE_BYTES = 256 << 10
_PIECE = re.compile(rb"[^\r]{1,4000}[^\r>]{0,1000}")
_MAX_SHAPES = 50_000
_MANY_SHAPES = 300
_DIGITS = b"0123456789abcdef"
_FILE_NAME = re.compile(rb"/[^\s/:]*(?=[\s:])")
_FULL_ALLOWANCE = 3_000_000
# Sorting a flood's lines into kinds is slow too, so it is not tried again for this long.
_FLOOD_BYTES = 32 << 20


class BulkReader:
    def __init__(self, search: LiteralSearch, study: Study) -> None:
        self._search = search
        self._study = study
        self._is_of_interest: dict[int, bool] = {}
        self._studied: dict[int, int] = {}
        self._hits: dict[int, list[Hit]] = {}
        self._held_back = b""
        self._held_line = 1
        self._allowance = Allowance(_FULL_ALLOWANCE)
        self._flood_bytes_left = 0
        self.has_skimmed = False

    @cached_property
    def _skimmer(self) -> Skimmer:
        return Skimmer(self._search.literals, self._study)

    def read(self, block: bytes, first_line: int, is_hurried: bool = False) -> None:
        """Read a block up to a quiet place near its end, so that no message is cut in two."""
        self._allowance.earn(len(block))
        self._flood_bytes_left -= len(block)
        offsets = self._search.offsets(block)
        if offsets == [] and not self._held_back:
            return
        if self._held_back:
            block, first_line = self._held_back + block, self._held_line
            offsets = offsets if offsets is None else self._search.offsets(block)
        cut = _quiet_place(block, offsets)
        self._held_back = block[cut:]
        if self._held_back:
            self._held_line = first_line + block.count(b"\n", 0, cut)
            offsets = offsets and [offset for offset in offsets if offset < cut]
        block = block[:cut]
        if not block or offsets == []:
            return
        if is_hurried or (offsets is None and self._flood_bytes_left > 0):
            self._skim(block, first_line)
        elif not self._read_lines(block, offsets, first_line):
            self._flood_bytes_left = _FLOOD_BYTES
            self._skim(block, first_line)

    def end_log(self) -> None:
        rest, self._held_back = self._held_back, b""
        offsets = self._search.offsets(rest)
        if rest and offsets != []:
            self._read_lines(rest, offsets, self._held_line, is_end=True)
        self._flood_bytes_left, self.has_skimmed = 0, False

    def _skim(self, block: bytes, first_line: int) -> None:
        self.has_skimmed = True
        self._skimmer.read(block, first_line)

    def _read_lines(
        self, block: bytes, offsets: list[int] | None, first_line: int, is_end: bool = False
    ) -> bool:
        """Return whether the lines were read: not if that costs too much, unless they end a log."""
        if len(self._is_of_interest) + len(self._studied) > _MAX_SHAPES:
            self._is_of_interest, self._studied, self._hits = {}, {}, {}
        lines = block.removesuffix(b"\n").split(b"\n")
        indices = range(len(lines)) if offsets is None else _line_indices(block, offsets)
        kinds = self._kinds(lines, indices, all_of_interest=offsets is not None)
        novel = {}
        for kind, members in kinds.items():
            studied = self._studied.get(kind, 0)
            for index in members[: max(0, _STUDIES_OF_A_SHAPE - studied)]:
                novel[index] = kind
        spans = merged(
            (max(0, index - _LINES_BEFORE), index + _LINES_AFTER) for index in sorted(novel)
        )
        passages = [list(map(self._thinned, lines[start:stop])) for start, stop in spans]
        of_interest = set().union(*kinds.values()) if spans else set()
        cost = sum(_cost_of(each, start, of_interest) for each, (start, _) in zip(passages, spans))
        if cost > self._allowance.left and not is_end:
            return False
        self._allowance.left = max(0, self._allowance.left - cost)
        for kind in novel.values():
            self._studied[kind] = self._studied.get(kind, 0) + 1
        covered: set[int] = set()
        for (start, stop), passage in zip(spans, passages):
            by_line = self._study(b"\n".join(passage), first_line + start)
            covered.update(range(start, stop))
            for index in novel.keys() & range(start, stop):
                self._hits[novel[index]] = by_line.get(first_line + index, [])
        for kind, members in kinds.items():
            if self._hits.get(kind):
                _count(self._hits[kind], [lines[i] for i in members if i not in covered])
                for hit in self._hits[kind]:
                    hit.last_line = max(hit.last_line, first_line + members[-1])
        return True

    def _kinds(
        self, lines: list[bytes], indices: Sequence[int], all_of_interest: bool
    ) -> dict[int, list[int]]:
        """The lines that hold a literal, by shape and codes."""
        chosen = lines if len(indices) == len(lines) else [lines[index] for index in indices]
        text = b"\n".join(chosen).translate(None, _DIGITS)
        shapes = text.split(b"\n")
        if len(set(shapes)) > _MANY_SHAPES:
            # Random file names would make every line a new shape.
            shapes = _FILE_NAME.sub(b"/", text).split(b"\n")
        by_shape = defaultdict(list)
        for index, shape in zip(indices, shapes):
            by_shape[shape].append(index)
        kinds = defaultdict(list)
        for shape, members in by_shape.items():
            key, first = hash(shape), lines[members[0]]
            if not all_of_interest:
                if key not in self._is_of_interest:
                    self._is_of_interest[key] = self._search.occurs_in(first)
                if not self._is_of_interest[key]:
                    continue
            codes = CODE.findall(first)
            joined = b"\n".join([lines[index] for index in members]) + b"\n" if codes else b""
            if all(joined.count(_ended(code)) >= len(members) for code in codes):
                kinds[hash((key, *codes))] = members
            else:
                for index in members:
                    kinds[hash((key, *CODE.findall(lines[index])))].append(index)
        return kinds

    def _thinned(self, line: bytes) -> bytes:
        """A progress bar can make one line of megabytes. Keep a few pieces of each kind."""
        if len(line) <= _LONG_LINE_BYTES:
            return line
        seen: Counter[bytes] = Counter()
        kept = []
        for piece in _PIECE.findall(line):
            shape = piece.translate(None, _DIGITS)
            seen[shape] += 1
            if seen[shape] <= _STUDIES_OF_A_SHAPE and self._search.occurs_in(piece):
                kept.append(piece)
        return b"\r".join(kept[:_MANY_SHAPES])


def _cost_of(passage: list[bytes], start: int, of_interest: set[int]) -> int:
    lengths = [len(line) for index, line in enumerate(passage, start) if index in of_interest]
    # Messages without a newline between them make one long line.
    messages = sum(
        1 if each < _ONE_MESSAGE_BYTES else each // _SHORT_MESSAGE_BYTES for each in lengths
    )
    return study_cost(sum(map(len, passage)), messages)


def _ended(code: bytes) -> bytes:
    """A code with what follows it, so that "errno 1" is not found in "errno 14"."""
    return code + b"\n" if code[-1:].isdigit() else code


def _quiet_place(block: bytes, offsets: list[int] | None) -> int:
    """The start of the line that opens the block's last cluster of hits, if that is at its end."""
    place = len(block)
    if offsets is None:
        place -= _MESSAGE_BYTES
    for offset in sorted(offsets or [], reverse=True):
        if offset < place - _MESSAGE_BYTES or offset < len(block) - 8 * _MESSAGE_BYTES:
            break
        place = offset
    if place == len(block):
        return place
    return block.rfind(b"\n", max(0, place - _MESSAGE_BYTES), max(0, place)) + 1 or len(block)


def _line_indices(block: bytes, offsets: list[int]) -> list[int]:
    indices, index, previous = [], 0, 0
    for offset in sorted(offsets):
        index += block.count(b"\n", previous, offset)
        previous = offset
        indices.append(index)
    return list(dict.fromkeys(indices))


def _count(hits: list[Hit], lines: list[bytes]) -> None:
    if not lines:
        return
    first = lines[0].decode(errors="ignore")
    pattern, hosts = host_pattern(first), set()
    if pattern and (found := pattern.search(first)):
        # The name stands at about the same place in lines of one shape.
        reach = found.end() + _HOST_SLACK
        heads = b"\n".join([line[:reach] for line in lines] if len(first) > 2 * reach else lines)
        hosts = set(pattern.findall(heads.decode(errors="ignore")))
    for hit in hits:
        hit.count += len(lines)
        if len(hit.hosts) < MAX_HOSTS:
            hit.hosts |= {host.rstrip(".") for host in hosts}
