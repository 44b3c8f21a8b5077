"""Read a large log: study each kind of line a few times, and only count the rest.

A line's shape is what is left without its digits, so a message keeps one shape across ranks,
times and addresses. The numbers that change its meaning (errnos, signals) are told apart
afterwards. Where there are more kinds than can be studied, the log is skimmed.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Optional

from mpidoctor.logs import commands
from mpidoctor.logs.cores import worked_ahead
from mpidoctor.logs.familiar import Surroundings, surroundings_in
from mpidoctor.logs.hosts import MAX_HOSTS, host_pattern
from mpidoctor.logs.literals import LiteralSearch, steady_parts
from mpidoctor.logs.sieve import BLOCKS_BEFORE_A_SIEVE, Sieve
from mpidoctor.logs.skim import Skimmer
from mpidoctor.logs.study import CODE, Allowance, Study, merged, study_cost
from mpidoctor.record.log import Hit

_STUDIES_OF_A_SHAPE = 3
_LINES_BEFORE, _LINES_AFTER = 12, 40
_MESSAGE_BYTES = 2048
_SHORT_MESSAGE_BYTES, _ONE_MESSAGE_BYTES = 40, 400
_HOST_SLACK = 24
_LONG_LINE_BYTES = 256 << 10
_PIECE = re.compile(rb"[^\r]{1,4000}(?:(?!\\n)[^\r>]){0,1000}")
_MAX_SHAPES = 50_000
_MANY_SHAPES = 300
_MOST_NEW_KINDS = 1500
_FEW_CODES = 8
_DIGITS = b"0123456789abcdef"
_NUMBERS = b"0123456789 .+-"
_FILE_NAME = re.compile(rb"/[^\s/:]*(?=[\s:])")
_FULL_ALLOWANCE = 3_000_000
# Sorting a flood's lines into kinds is slow too, so it is not tried again for this long.
_FLOOD_BYTES = 32 << 20
# Each hit makes a thread wait for the interpreter, so a block with more is left to the reader.
_MOST_HITS_AHEAD = 32
# In idle lines, which hold a literal and mean nothing: what it costs to split a block into lines,
# and to compile a search that passes over them.
_COST_OF_A_BLOCK, _COST_OF_A_SEARCH = 400, 8000
_MOST_SEARCHES = 8
_MOST_IDLE_KINDS = 200
_ALWAYS_SOUGHT = frozenset(steady_parts(commands.LITERALS))

# The search that was used, and what it found.
_Found = tuple[LiteralSearch, Optional[list[int]]]


class BulkReader:
    def __init__(self, literals: list[str], study: Study) -> None:
        self._search = LiteralSearch(steady_parts([*literals, *commands.LITERALS]))
        self._sieve: Sieve | None = None
        self._study = study
        self._is_of_interest: dict[int, bool] = {}
        self._studied: dict[int, int] = {}
        self._hits: dict[int, list[Hit]] = {}
        self._held_back = b""
        self._held_line = 1
        self._allowance = Allowance(_FULL_ALLOWANCE)
        self._flood_bytes_left = 0
        self.has_skimmed = False
        # A few lines of each kind that recurs and means nothing, and one of each that does.
        self._idle: dict[int, list[bytes]] = {}
        self._telling: dict[int, bytes] = {}
        self._idle_cost = self._searches = 0

    @cached_property
    def _skimmer(self) -> Skimmer:
        return Skimmer(self._search.literals, self._study)

    def read_all(self, blocks: Iterator[bytes]) -> int:
        """Read a log from its start, and return the number of the line after these blocks."""
        line = 1
        for number, (block, found) in enumerate(worked_ahead(blocks, self._search_ahead), 1):
            self.read(block, line, found=found or self._search_ahead(block))
            is_stale = self._sieve is None or self._sieve.search is not self._search
            if number % BLOCKS_BEFORE_A_SIEVE == 0 and is_stale and self._search.is_fast:
                self._sieve = Sieve(self._search, block)
            # Twice as fast as counting, since it goes from one to the next with memchr.
            line += len(block) - len(block.replace(b"\n", b""))
        return line

    def _search_ahead(self, block: bytes) -> _Found:
        search, sieve = self._search, self._sieve
        if sieve and sieve.search is search and sieve.passes(block):
            return search, []
        return search, search.offsets(block, _MOST_HITS_AHEAD)

    def read(
        self, block: bytes, first_line: int, is_hurried: bool = False, found: _Found | None = None
    ) -> None:
        """Read a block up to a quiet place near its end, so that no message is cut in two."""
        self._allowance.earn(len(block))
        self._flood_bytes_left -= len(block)
        if self._idle_cost > _COST_OF_A_SEARCH << self._searches and not is_hurried:
            self._pass_over_idle_lines()
        # A thread may have used an earlier search, and the verdict must not depend on that.
        offsets = found[1] if found and found[0] is self._search else None
        if offsets is None:
            offsets = self._search.offsets(block)
        if offsets == [] and not self._held_back:
            return
        if held := self._held_back:
            earlier = None if offsets is None else self._search.offsets(held)
            later = [len(held) + offset for offset in offsets or []]
            offsets = None if earlier is None else earlier + later
            block, first_line = held + block, self._held_line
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

    def end_log(self, last_lines: bytes, first_line: int) -> None:
        """Read what was held back. The last lines are studied whole."""
        rest, self._held_back = self._held_back, b""
        if last_lines and len(rest) <= len(last_lines):
            self._study_last(rest + last_lines, self._held_line if rest else first_line)
        else:
            if rest and (offsets := self._search.offsets(rest)) != []:
                self._read_lines(rest, offsets, self._held_line, is_end=True)
            if last_lines:
                self._study_last(last_lines, first_line)
        self._flood_bytes_left, self.has_skimmed = 0, False

    def _study_last(self, text: bytes, first_line: int) -> None:
        """Study every line but the repeats of those without a literal, which are progress."""
        offsets, lines = self._search.offsets(text), text.split(b"\n")
        spans = [(0, len(lines))]
        if offsets is not None:
            wanted = _line_indices(text, offsets)
            seen: Counter[bytes] = Counter()
            for index, shape in enumerate(text.translate(None, _NUMBERS).split(b"\n")):
                seen[shape] += 1
                if seen[shape] <= _STUDIES_OF_A_SHAPE:
                    wanted.append(index)
            spans = merged((max(0, i - _LINES_BEFORE), i + _LINES_AFTER) for i in sorted(wanted))
        for start, stop in spans:
            self._study(b"\n".join(lines[start:stop]), first_line + start)

    def _skim(self, block: bytes, first_line: int) -> None:
        self.has_skimmed = True
        self._skimmer.read(block, first_line)

    def _read_lines(
        self, block: bytes, offsets: list[int] | None, first_line: int, is_end: bool = False
    ) -> bool:
        """Return whether the lines were read: not if that costs too much, unless they end a log."""
        if len(self._is_of_interest) + len(self._studied) > _MAX_SHAPES:
            self._is_of_interest, self._studied, self._hits = {}, {}, {}
            self._telling = {}
        lines = block.removesuffix(b"\n").split(b"\n")
        is_dense = offsets is None and self._search.is_fast
        if is_dense and not is_end and max(map(len, lines)) > _LONG_LINE_BYTES:
            return False
        indices = range(len(lines)) if offsets is None else _line_indices(block, offsets)
        most = len(lines) if is_end else _MOST_NEW_KINDS
        kinds = self._kinds(lines, indices, offsets is not None, most)
        if kinds is None:
            return False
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
        self._remember(kinds, lines)
        return True

    def _remember(self, kinds: dict[int, list[int]], lines: list[bytes]) -> None:
        idle_lines = 0
        for kind, members in kinds.items():
            first = lines[members[0]]
            if len(first) > _MESSAGE_BYTES:
                continue
            if not all(map(_is_idle, self._hits.get(kind, []))):
                self._telling[kind] = first
            elif self._studied.get(kind) == _STUDIES_OF_A_SHAPE and not _has_error_code(first):
                idle_lines += len(members)
                if len(self._idle) < _MOST_IDLE_KINDS:
                    self._idle[kind] = [lines[i] for i in members[:: len(members) // 8 + 1]]
        if idle_lines:
            self._idle_cost += _COST_OF_A_BLOCK + idle_lines

    def _pass_over_idle_lines(self) -> None:
        idle, self._idle, self._idle_cost = self._idle, {}, 0
        if self._searches >= _MOST_SEARCHES or not self._search.is_fast:
            return
        self._searches += 1
        new = {each for lines in idle.values() for line in lines for each in self._around(line)}
        new.difference_update(*map(self._around, self._telling.values()))
        if new:
            search = LiteralSearch(self._search.literals, new | self._search.familiar)
            if search.is_fast:
                self._search, self._is_of_interest = search, {}

    def _around(self, line: bytes) -> Iterator[Surroundings]:
        return surroundings_in(line, self._search.found_in(line) - _ALWAYS_SOUGHT)

    def _kinds(
        self, lines: list[bytes], indices: Sequence[int], all_of_interest: bool, most_new: int
    ) -> dict[int, list[int]] | None:
        """The lines that hold a literal, by shape and codes; None if too many kinds are new."""
        chosen = lines if len(indices) == len(lines) else [lines[index] for index in indices]
        text = b"\n".join(chosen).translate(None, _DIGITS)
        shapes = text.split(b"\n")
        if len(set(shapes)) > _MANY_SHAPES:
            # Random file names would make every line a new shape.
            shapes = _FILE_NAME.sub(b"/", text).split(b"\n")
        by_shape = defaultdict(list)
        for index, shape in zip(indices, shapes):
            by_shape[shape].append(index)
        kinds, new = defaultdict(list), 0
        for shape, members in by_shape.items():
            key, first = hash(shape), lines[members[0]]
            if not all_of_interest:
                if key not in self._is_of_interest:
                    self._is_of_interest[key] = bool(self._search.found_in(first))
                if not self._is_of_interest[key]:
                    continue
            codes = CODE.findall(first)
            new += hash((key, *codes)) not in self._studied
            if new > most_new:
                return None
            joined = b"\n".join([lines[index] for index in members]) + b"\n" if codes else b""
            if len(codes) <= _FEW_CODES and all(
                joined.count(_ended(code)) >= len(members) for code in codes
            ):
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
            if seen[shape] <= _STUDIES_OF_A_SHAPE and self._search.found_in(piece):
                kept.append(piece)
        return b"\r".join(kept[:_MANY_SHAPES])


def _cost_of(passage: list[bytes], start: int, of_interest: set[int]) -> int:
    lengths = [len(line) for index, line in enumerate(passage, start) if index in of_interest]
    # Messages without a newline between them make one long line.
    messages = sum(
        1 if each < _ONE_MESSAGE_BYTES else each // _SHORT_MESSAGE_BYTES for each in lengths
    )
    return study_cost(sum(map(len, passage)), messages)


def _is_idle(hit: Hit) -> bool:
    """Whether it is only a mild word, as in "line search failed", whose repeats need no count."""
    return hit.is_mild and hit.signature is None and hit.errno is None


def _has_error_code(line: bytes) -> bool:
    """Whether the same words with another number could tell of a failure."""
    return any(code[:2].lower() != b"of" for code in CODE.findall(line))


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


def _text_of(lines: bytes) -> str:
    """Return text in which the n of an escaped newline does not begin a host's name."""
    return lines.replace(b"\\n", b"  ").decode(errors="ignore")


def _count(hits: list[Hit], lines: list[bytes]) -> None:
    if not lines:
        return
    first = _text_of(lines[0])
    pattern, hosts = host_pattern(first), set()
    if pattern and (found := pattern.search(first)):
        # The name stands at about the same place in lines of one shape.
        reach = found.end() + _HOST_SLACK
        heads = b"\n".join([line[:reach] for line in lines] if len(first) > 2 * reach else lines)
        hosts = set(pattern.findall(_text_of(heads)))
    for hit in hits:
        hit.count += len(lines)
        if len(hit.hosts) < MAX_HOSTS:
            hit.hosts |= {host.rstrip(".") for host in hosts}
