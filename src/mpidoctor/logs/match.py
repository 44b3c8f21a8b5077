"""Find the signatures, the failed calls and the other events in a page."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mpidoctor.knowledge import values
from mpidoctor.knowledge.errnos import ERRNOS, errno_name, first_errno
from mpidoctor.knowledge.events import ABSURD_BYTES, ANY_CALL, SELF_EVIDENT, Event, EventTable
from mpidoctor.knowledge.patterns import signature_pattern
from mpidoctor.knowledge.schema import Knowledge, Outcome, Signature, each
from mpidoctor.logs import prose, translations
from mpidoctor.logs.calls import ERRNO_REACH, FAILED, CallReader
from mpidoctor.logs.events import EventReader, is_mild, is_no_message
from mpidoctor.logs.hosts import find_host, is_host
from mpidoctor.logs.known import VICINITY, Known
from mpidoctor.logs.paste import Layout, Page, contested, pages
from mpidoctor.logs.phrases import PhraseIndex, squeezed
from mpidoctor.logs.sizes import parse_size, stated_size
from mpidoctor.record.log import Hit

MAX_SHOWN_CHARACTERS = 400
_MOST_BEFORE = 160
_DEBUG_LEVEL = re.compile(r"UCX\s+(?:DEBUG|TRACE|INFO|DIAG|REQ|DATA)\b|<(?:info|debug|trace)>")
BLOCK_HOST = re.compile(r"(?:Local host|Host|Node):\s+([A-Za-z][\w.-]*)|-{20}")
_MEASURED_ERROR = re.compile(r"(?:error|fail)\w*\s*[=:]?\s*(?:0\b|\d\.\d)|error[_s]", re.IGNORECASE)
_FULL_MEMORY = ("out-of-memory", "gpu-out-of-memory", "shm-space")
_ON_A_GPU = re.compile(r"\b(?:cuda|hip|gpu)(?: error)?:? out of memory|(?:device|gpu) memory", re.I)
BLOCK_REACH = 1500


class Match(NamedTuple):
    start: int
    end: int
    hit: Hit


class Matcher:
    def __init__(self, knowledge: Knowledge, is_for_many: bool = False) -> None:
        """One for many jobs takes longer to make, and finds the same sooner."""
        self._knowledge = knowledge
        self._calls = CallReader(knowledge)
        signatures = knowledge.signatures.values()
        self._owners = [entry.id for entry in signatures for _ in each(entry.literal)]
        self._index = PhraseIndex([text for entry in signatures for text in each(entry.literal)])
        self.call_names = list(self._calls.call_of)
        self._call_index = PhraseIndex(self.call_names)
        if is_for_many:
            self._index.compile("signatures")
            self._call_index.compile("calls")
            translations.compile_index()
        self.events, self._table = EventReader(knowledge, is_for_many), EventTable(knowledge)

    def literals(self) -> list[str]:
        """Text of which every match holds some."""
        signatures = self._knowledge.signatures.values()
        found = {literal.lower() for entry in signatures for literal in each(entry.literal)}
        return sorted(found | {*self.call_names, *self.events.literals})

    def page_of(self, text: str, first_line: int, layout: Layout | None = None) -> Page:
        """Return the best reading of a text."""
        readings = pages(text, first_line, layout)
        if not readings[1:]:
            return readings[0]
        first, second = map(self._legibility, contested(*readings))
        return readings[1] if second > first else readings[0]

    def _legibility(self, page: Page) -> int:
        """How much known text a reading holds. The right way to join cut lines gives the most."""
        text = " ".join(page.text.lower().split())
        texts, index = self._known_texts
        return sum(len(texts[i]) * text.count(texts[i]) for i in index.found_in(squeezed(text)))

    @cached_property
    def _known_texts(self) -> tuple[list[str], PhraseIndex]:
        wordings = [wording.lower() for _, wordings in ERRNOS.values() for wording in wordings]
        texts = self.literals() + wordings
        return texts, PhraseIndex(texts)

    def hits(self, page: Page, source: str) -> list[Hit]:
        """One hit for each occurrence, in the order of the text."""
        letters = squeezed(page.text)
        present = dict.fromkeys(self._owners[index] for index in self._index.found_in(letters))
        matches = [
            match
            for name in present
            for match in self._signature_matches(self._knowledge.signatures[name], page, source)
        ]
        matches.sort(key=lambda match: match.start)
        explaining = [match for match in matches if self._explains(match.hit)]
        known = Known(match[:2] for match in explaining)
        matches = [
            match
            for match in matches
            if self._knowledge.signatures[match.hit.signature or ""].role not in ("hint", "cure")
            or not known.touches(match.start - VICINITY, match.end + VICINITY)
        ]
        names = [self.call_names[index] for index in self._call_index.found_in(letters)]
        calls = self._call_matches(page, source, names, known)
        known = Known(match[:2] for match in (*explaining, *calls))
        matches += [*calls, *self._word_matches(page, source, known)]
        return [match.hit for match in sorted(matches, key=lambda match: match.start)]

    def _explains(self, hit: Hit) -> bool:
        signature = self._knowledge.signatures[hit.signature or ""]
        says_nothing = signature.role == "symptom" and not (signature.causes or signature.call)
        return (
            signature.role not in ("clue", "hint", "cure")
            and not says_nothing
            and not signature.when
        )

    def _signature_matches(self, signature: Signature, page: Page, source: str) -> Iterator[Match]:
        is_spoken = prose.is_prose if signature.role in ("clue", "hint") else prose.is_guess
        for found in signature_pattern(signature).finditer(page.text):
            start, end = found.span()
            start += len(found.group()) - len(found.group().lstrip())
            if start >= end or is_spoken(page, start, end):
                continue
            if signature.role == "hint" and not _tells_of_failure(page, start, end):
                continue
            groups = {name: text or "" for name, text in found.groupdict().items()}
            errno = None
            if signature.call:
                errno, end = _errno_of(signature, groups, page, start, end)
            hit = _hit(signature.id, page, source, start, end)
            if groups.get("host") and is_host(groups["host"]):
                hit.hosts = {groups["host"].rstrip(".")}
            if groups.get("rank", "").isdecimal():
                hit.rank = int(groups["rank"][:9])
            for name, template in signature.facts.items():
                kind = self._knowledge.facts[name].kind
                if value := values.normalise(kind, template.format_map(groups)):
                    hit.facts[name] = value
            if signature.role in ("fault", "symptom", "hint", "warning"):
                size = parse_size(groups["size"]) if groups.get("size") else stated_size(hit.text)
                if signature.call:
                    self._look_up(
                        hit, Event(hit.text, signature.call, errno=errno, size_bytes=size)
                    )
                else:
                    self._read_further(hit, signature, size)
            yield Match(start, end, hit)

    def _call_matches(self, page: Page, source: str, names: list[str], known: Known) -> list[Match]:
        matches: list[Match] = []
        for start, end, call, errno in self._calls.failed_calls(page, names):
            if known.touches(start, end) or (matches and matches[-1].end > start):
                continue
            hit = _hit(None, page, source, start, end)
            event = Event(hit.text, call, errno=errno, size_bytes=stated_size(hit.text))
            if is_no_message(hit.text) or prose.is_prose(page, start, end):
                continue
            if self._look_up(hit, event):
                hit.is_mild = is_mild(hit.text)
                matches.append(Match(start, end, hit))
        return matches

    def _word_matches(self, page: Page, source: str, known: Known) -> Iterator[Match]:
        for line in self.events.error_lines(page, known.touches):
            start, end, event = line.start, line.end, line.event
            if known.includes(page, line) or prose.is_prose(page, line.sign, end):
                continue
            hit = _hit(None, page, source, start, end)
            if outcome := self._look_up(hit, event):
                hit.is_guess = event.errno not in outcome.errno and not outcome.min_size
                hit.is_mild = is_mild(event.text) or (not outcome.causes and not line.is_grave)
                yield Match(start, end, hit)

    def _look_up(self, hit: Hit, event: Event) -> Outcome | None:
        """Give the hit its event's place in the table."""
        hit.call, hit.errno, hit.size_bytes = event.call, event.errno, event.size_bytes
        entry = self._table.look_up(event)
        if entry:
            hit.call, hit.outcome = entry.call, entry.index_in_call
        return entry and entry.outcome

    def _read_further(self, hit: Hit, signature: Signature, size: int | None) -> None:
        """A signature's causes give way to an errno, a size or a GPU that speaks for itself."""
        errno, lead = first_errno(hit.text)[0], signature.leading_cause
        if errno in SELF_EVIDENT and lead != "open-files-limit":
            self._look_up(hit, Event(hit.text, ANY_CALL, errno=errno))
        elif lead == "out-of-memory" and _ON_A_GPU.search(hit.text):
            self._look_up(hit, Event(hit.text, "gpu-alloc", errno="ENOMEM", size_bytes=size))
        elif lead in _FULL_MEMORY and size and size >= ABSURD_BYTES:
            self._look_up(hit, Event(hit.text, "malloc", size_bytes=size))
        elif signature.role == "fault":
            hit.size_bytes = size


def _tells_of_failure(page: Page, start: int, end: int) -> bool:
    first, last = page.message_span(start, end)
    words = FAILED.finditer(page.text, max(first, start - 100), min(last, end + 100))
    # "error" alone is what numerical programs print all day.
    return any(not _MEASURED_ERROR.match(page.text, word.start()) for word in words)


def _errno_of(
    signature: Signature, groups: dict[str, str], page: Page, start: int, end: int
) -> tuple[str | None, int]:
    """The errno of a match, and where the match ends with it."""
    errno = errno_name(groups.get("errno") or signature.errno or "")
    if errno:
        return errno, end
    last = min(page.message_span(start, end)[1], end + ERRNO_REACH)
    errno, length = first_errno(page.text[start:last])
    return errno, max(end, start + length)


def _hit(signature: str | None, page: Page, source: str, start: int, end: int) -> Hit:
    first = page.message_span(start, end)[0]
    # Lines were joined on a guess, so keep to those that lead up to the match or hold it.
    opening = page.text[max(first, start - 200) : end]
    shown_from = page.line_start(start)
    if shown_from < start - _MOST_BEFORE:
        # From the next word on.
        shown_from = page.text.find(" ", start - _MOST_BEFORE, start) + 1 or start - _MOST_BEFORE
    shown = " ".join(page.text[shown_from : min(page.line_end(end - 1), end + 240)].split())
    if len(shown) > MAX_SHOWN_CHARACTERS:
        half = MAX_SHOWN_CHARACTERS // 2
        shown = f"{shown[:half]} ... {shown[-half:]}"
    host = find_host(shown) or find_host(opening) or _block_host(page.text, start, end)
    return Hit(
        signature,
        shown,
        source,
        page.line_number(start),
        page.piece_number(start),
        hosts={host} if host else set(),
        last_line=page.line_number(start),
        debug_level=bool(_DEBUG_LEVEL.search(page.text, shown_from, end)),
    )


def _block_host(text: str, start: int, end: int) -> str | None:
    """Open MPI's help blocks name the host further down."""
    found = BLOCK_HOST.search(text, start, end + BLOCK_REACH)
    return found[1] if found else None
