"""Read the logs of many jobs in one process, by studying only the passages around their signs.

The aim is what a study of every line finds. What is remembered from one log to the next is a
function of a line's own text, so the order of the logs cannot change a result.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs import mail
from mpidoctor.logs.complaints import END_CHARACTERS, complaints_among, complaints_in
from mpidoctor.logs.match import BLOCK_HOST, BLOCK_REACH, Matcher
from mpidoctor.logs.paste import Layout, Page, pages, plain
from mpidoctor.logs.repeats import FEW_REPEATS, counted, floods_in, is_even, left_out
from mpidoctor.logs.signs import SearchedLog, SignSearch
from mpidoctor.logs.sizes import stated_size
from mpidoctor.logs.study import merged
from mpidoctor.record.log import Complaint, Hit

_MARGIN_BYTES, _LONGEST_COMMAND = 200, 4000
_REMEMBERED_LINES, _LONGEST_REMEMBERED = 20_000, 600
_NUMBER = re.compile(rb"\d+")
# It is an errno, a count above zero and a size, so no other number makes more of a line.
_TELLING_NUMBER = b"12"
_NEVER_JOINED, _MOSTLY_JOINED = Layout(wrap=0, column=0), Layout(wrap=30, column=0)


class Reading(NamedTuple):
    # Those that may hold a command line or a setting.
    pages: list[Page]
    # In order; then, for the repeats of a hit, one hit with their count and their last line.
    hits: list[Hit]
    complaints: list[Complaint]


class QuickReader:
    """One serves every `LogReader` of a thread."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self.matcher = knowledge, Matcher(knowledge, is_for_many=True)
        self._search = SignSearch(knowledge, self.matcher)
        self._is_idle = lru_cache(_REMEMBERED_LINES)(self._means_nothing)

    def read(self, text: bytes, source: str) -> Reading | None:
        """Return None when every line must be studied: of a mail, or without hyperscan."""
        if not self._search.is_usable:
            return None
        log = as_given = SearchedLog(text, self._search)
        if log.signs.markings or not text.isascii():
            log = SearchedLog(plain(text.decode(errors="ignore")).encode(), self._search)
        if log.signs.escapes or _is_mail(log):
            return None
        return Reading(*self._studied(log, source), _complaints(as_given, source, 1))

    def complaints_in(self, text: bytes, source: str, first_line: int) -> list[Complaint]:
        if not self._search.is_usable:
            return complaints_in(text.decode(errors="replace"), source, first_line)
        return _complaints(SearchedLog(text, self._search), source, first_line)

    def _studied(self, log: SearchedLog, source: str) -> tuple[list[Page], list[Hit]]:
        wanted = log.signs.phrases.keys() | log.signs.commands | self._telling_words(log)
        floods = floods_in(log, wanted - log.signs.commands)
        while True:
            repeats = {line for lines in floods for line in left_out(lines)}
            spans = _passages(log, sorted(wanted - repeats))
            found = [self._page(log, *span) for span in spans]
            hits = [hit for page in found for hit in self.matcher.hits(page, source)]
            by_line = defaultdict(list)
            for hit in hits:
                by_line[hit.line - 1].append(hit)
            # A message that begins in a line without a sign cannot be counted by its signs.
            can_count = by_line.keys() <= wanted
            even = [lines for lines in floods if can_count and is_even(log, lines, by_line)]
            if len(even) == len(floods):
                break
            floods = even
        hits = [hit for hit in hits if hit.line - 1 not in repeats]
        hits += [hit for lines in floods for hit in counted(log, lines, by_line)]
        return list(self._with_commands(log, spans, found)), hits

    def _page(self, log: SearchedLog, start: int, stop: int) -> Page:
        text = b"\n".join(log.lines[start:stop]).decode()
        return self.matcher.page_of(text, start + 1, log.layout)

    def _with_commands(
        self, log: SearchedLog, spans: list[tuple[int, int]], found: list[Page]
    ) -> Iterator[Page]:
        """Yield the pages that mention a command, and go on to the end of one that is continued."""
        limits = [*(start for start, _ in spans[1:]), len(log.lines)]
        for (start, stop), limit, page in zip(spans, limits, found):
            if own := log.signs.commands.intersection(range(start, stop)):
                last = max(own)
                later = [x for line, x in zip(page.lines, page.joints) if line.number > last]
                end = min(limit, log.line_at(log.ends[last] + _LONGEST_COMMAND) + 1)
                yield page if "\n" in later[:-1] else self._page(log, start, max(stop, end))

    def _telling_words(self, log: SearchedLog) -> set[int]:
        """Return the lines with a word of failure, but for such as "line search failed"."""
        unsure = log.signs.words - log.signs.phrases.keys()
        if len(unsure) <= FEW_REPEATS:
            return unsure
        shapes, lines = [b"", *log.shapes, b""], [b"", *log.lines, b""]
        by_shapes = defaultdict(list)
        for line in sorted(unsure):
            by_shapes[shapes[line], shapes[line + 1], shapes[line + 2]].append(line)
        telling, forms, repeats = set(), {}, Counter(log.shapes[line] for line in unsure)
        for three, members in by_shapes.items():
            for place, shape in enumerate(three, members[0]):
                if shape not in forms:
                    forms[shape] = _NUMBER.sub(_TELLING_NUMBER, lines[place])
            text = b"\n".join([forms[shape] for shape in three])
            # To ask about a line costs as much as to study it, so it must be one that recurs.
            if repeats[three[1]] == 1 or len(text) > _LONGEST_REMEMBERED or not self._is_idle(text):
                telling.update(members)
        return telling

    def _means_nothing(self, three_lines: bytes) -> bool:
        """Return whether they give no hit, whether or not they are taken for one wrapped line."""
        text = three_lines.decode()
        readings = {
            page.text: page for x in (_NEVER_JOINED, _MOSTLY_JOINED) for page in pages(text, 1, x)
        }
        has_size = stated_size(text.split("\n")[1]) is not None
        return not has_size and not any(self.matcher.hits(x, "") for x in readings.values())


_latest: list[QuickReader] = []


def quick_reader(knowledge: Knowledge) -> QuickReader:
    """Return the same one for as long as the knowledge is the same."""
    if not _latest or _latest[0].knowledge is not knowledge:
        _latest[:] = [QuickReader(knowledge)]
    return _latest[0]


def _is_mail(log: SearchedLog) -> bool:
    signs = b"\n".join(log.lines[line] for line in sorted(log.signs.mail))
    return bool(signs) and mail.is_mail(signs.decode()) and mail.is_mail(log.text.decode())


def _complaints(log: SearchedLog, source: str, first_line: int) -> list[Complaint]:
    if not log.signs.complaints:
        return []
    end = log.text[-4 * END_CHARACTERS - 4 :].decode(errors="replace")[-END_CHARACTERS:]
    first_of_end = len(log.lines) - 1 - end.count("\n")

    def different(lines: list[int]) -> list[tuple[int, str]]:
        firsts = sorted({log.shapes[line]: line for line in reversed(lines)}.values())
        return [(first_line + line, log.lines[line].decode(errors="replace")) for line in firsts]

    lines = sorted(log.signs.complaints)
    last_lines = lines[bisect_right(lines, first_of_end - 1) :]
    return complaints_among(different(lines), different(last_lines), source)


def _passages(log: SearchedLog, lines: list[int]) -> list[tuple[int, int]]:
    """Return spans of lines. A message bears on what follows within a help block's length."""
    spans: list[tuple[int, int]] = []
    previous_end = 0
    for line in lines:
        start, end = log.start_of(line), log.ends[line]
        margin = _MARGIN_BYTES + log.signs.reach.get(line, 0)
        first = previous_end if spans and start - previous_end < BLOCK_REACH else start
        spans.append((log.line_at(min(first, start - margin)), log.line_at(end + margin) + 1))
        previous_end = end
    for line, following in zip(lines, [*lines[1:], len(log.lines)]):
        # A help block names its host further down.
        end = log.ends[line]
        after = log.text[end : min(end + 2 * BLOCK_REACH, log.start_of(following))]
        is_named = b"ost:" in after or b"Node:" in after
        if is_named and (host := BLOCK_HOST.search(after.decode("latin-1"))):
            spans.append((line, log.line_at(end + host.end()) + 1))
    return merged(sorted(spans))
