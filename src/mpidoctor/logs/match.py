"""Find the signatures and failed calls in a page."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from mpidoctor.knowledge import values
from mpidoctor.knowledge.errnos import ERRNOS, errno_name, first_errno
from mpidoctor.knowledge.patterns import signature_pattern
from mpidoctor.knowledge.schema import Knowledge, Signature, each
from mpidoctor.logs import prose
from mpidoctor.logs.calls import (
    ANY_CALL,
    ERRNO_REACH,
    FAILED,
    SELF_EVIDENT,
    CallReader,
    stated_size,
)
from mpidoctor.logs.hosts import find_host, is_host
from mpidoctor.logs.paste import Page
from mpidoctor.logs.phrases import PhraseIndex
from mpidoctor.record.log import Hit

MAX_SHOWN_CHARACTERS = 400
_DEBUG_LEVEL = re.compile(r"UCX\s+(?:DEBUG|TRACE|INFO|DIAG|REQ|DATA)\b|<(?:info|debug|trace)>")
_BLOCK_HOST = re.compile(r"(?:Local host|Host|Node):\s+([A-Za-z][\w.-]*)|-{20}")
_MEASURED_ERROR = re.compile(r"(?:error|fail)\w*\s*[=:]?\s*(?:0\b|\d\.\d)|error[_s]", re.IGNORECASE)
_BLOCK_REACH = 1500
_VICINITY = 200


class Match(NamedTuple):
    start: int
    end: int
    hit: Hit


class _Known:
    """The matches that explain their text, so that no looser reading is made of it."""

    def __init__(self, matches: list[Match]) -> None:
        self._starts = [match.start for match in matches]
        self._furthest = list(accumulate((match.end for match in matches), max))

    def touches(self, start: int, end: int) -> bool:
        before = bisect_left(self._starts, end)
        return before > 0 and self._furthest[before - 1] > start


def _squeezed(text: str) -> str:
    return "".join(text.lower().split())


class Matcher:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._calls = CallReader(knowledge)
        signatures = knowledge.signatures.values()
        self._owners = [entry.id for entry in signatures for _ in each(entry.literal)]
        self._index = PhraseIndex([text for entry in signatures for text in each(entry.literal)])

    def literals(self) -> list[str]:
        """Text of which every match holds some."""
        signatures = self._knowledge.signatures.values()
        found = {literal.lower() for entry in signatures for literal in each(entry.literal)}
        return sorted(found | set(self._calls.call_of))

    def legibility(self, page: Page) -> int:
        """How much known text a reading holds. The right way to join cut lines gives the most."""
        text = " ".join(page.text.lower().split())
        return sum(len(known) * text.count(known) for known in self._known_texts)

    @cached_property
    def _known_texts(self) -> list[str]:
        wordings = [wording.lower() for _, wordings in ERRNOS.values() for wording in wordings]
        return self.literals() + wordings

    def hits(self, page: Page, source: str) -> list[Hit]:
        """One hit for each occurrence, in the order of the text."""
        squeezed = _squeezed(page.text)
        present = dict.fromkeys(self._owners[index] for index in self._index.found_in(squeezed))
        matches = [
            match
            for name in present
            for match in self._signature_matches(self._knowledge.signatures[name], page, source)
        ]
        matches.sort(key=lambda match: match.start)
        known = _Known([match for match in matches if self._explains(match.hit)])
        matches = [
            match
            for match in matches
            if self._knowledge.signatures[match.hit.signature or ""].role != "hint"
            or not known.touches(match.start - _VICINITY, match.end + _VICINITY)
        ]
        names = [name for name in self._calls.call_of if _squeezed(name) in squeezed]
        matches += self._call_matches(page, source, names, known)
        return [match.hit for match in sorted(matches, key=lambda match: match.start)]

    def _explains(self, hit: Hit) -> bool:
        signature = self._knowledge.signatures[hit.signature or ""]
        says_nothing = signature.role == "symptom" and not (signature.causes or signature.call)
        return signature.role not in ("clue", "hint") and not says_nothing and not signature.when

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
            size = values.parse_amount(groups.get("size", ""))
            if signature.call:
                self._add_outcome(hit, signature.call, errno, size)
            elif signature.role == "fault":
                hit.size_bytes = _size_of(hit, size)
            yield Match(start, end, hit)

    def _call_matches(
        self, page: Page, source: str, names: list[str], known: _Known
    ) -> list[Match]:
        matches: list[Match] = []
        for start, end, call, errno in self._calls.failed_calls(page, names):
            # A bare errno belongs to the known message before it, unless it speaks for itself.
            is_tail = call == ANY_CALL and errno not in SELF_EVIDENT
            first = max(page.message_span(start, end)[0], start - _VICINITY) if is_tail else start
            if known.touches(first, end) or (matches and matches[-1].end > first):
                continue
            if prose.is_prose(page, start, end):
                continue
            hit = _hit(None, page, source, start, end)
            self._add_outcome(hit, call, errno, None)
            if hit.outcome is not None:
                matches.append(Match(start, end, hit))
        return matches

    def _add_outcome(self, hit: Hit, call: str, errno: str | None, size: float | None) -> None:
        hit.errno, hit.size_bytes = errno, _size_of(hit, size)
        hit.call, hit.outcome = self._calls.outcome(call, errno, hit.text, hit.size_bytes)


def _size_of(hit: Hit, matched: float | None) -> int | None:
    return stated_size(hit.text) if matched is None else int(min(matched, 2**64))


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
    shown_from = max(page.line_start(start), start - 160)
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
    found = _BLOCK_HOST.search(text, start, end + _BLOCK_REACH)
    return found[1] if found else None
