"""Read the error lines that no signature knows as events, by their words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Callable, NamedTuple

from mpidoctor.knowledge.errnos import ERRNO_WORDS, ERRNOS, first_errno
from mpidoctor.knowledge.events import Event
from mpidoctor.knowledge.patterns import compile_pattern
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs.paste import Page
from mpidoctor.logs.prefilter import Patterns
from mpidoctor.logs.sizes import stated_size
from mpidoctor.logs.words import Lexicon

_REACH = 300
# A line that ends so, or a next one that begins so, is half a sentence.
_OPEN_END = re.compile(r"(?:[:,]|\b(?:to|an?|the|of|for|not|is|was|in|on|with))\s*$")
_GOES_ON = re.compile(r"[a-z]+[ .,]|[(:]")
# Open MPI and Python give the errno on a line of its own, below the call or the folder.
_FIELD = re.compile(r"Error: {2,}|\w+Error: \[Errno ")
_SENTENCE_END = re.compile(r"(?<=[a-z)'\"])[.!] +(?=[A-Z])")
# Help texts go on to say what else may go wrong.
_SUPPOSING = re.compile(
    r"\b(?:may|might|if|unless|whether|usually|typically|often|sometimes|would|in case|to avoid"
    r"|(?:can|could) (?:be|also|happen|occur|cause|lead)|make sure|ensure|please|e\.g)\b",
    re.I,
)
# Summaries count what did not, and scripts name what might.
_NO_FAILURE = re.compile(
    r"(?<![\w.=-])(?:0|no|zero|without) (?:\w+ )?(?:fail|error)"
    r"|(?:fail|error|event|kill)\w*\s*[=:]\s*0\s*$|--[a-z-]*(?:error|fail)"
    r"|^\W*(?:export|echo|print|assert |raise |if ?\(|checking )",
    re.I,
)
# Open MPI's counts of an earlier message, CMake's probes, and quoted source code.
_NO_MESSAGE = re.compile(r"\s*(?:.{0,80} sent help message |-- [A-Z]|\d+ \| |.*\"[^\"]*\);\s*$)")
_RECOVERS = re.compile(
    r"retrying|(?:will|going to) (?:retry|try|use|continue|proceed)|trying (?:again|next|another)"
    r"|fall(?:ing|s)? ?back(?! \w+ is not)|not a failure|instead(?! of)|continuing|proceeding"
    r"|(?:ignor|skipp)(?:ed|ing)|switching to|(?:using|assuming) (?:the )?(?:default|internal)"
    r"|defaulting|disabling",
    re.I,
)
# NCCL and libfabric call their errors warnings, but libfabric's core only probes for providers.
_MILD = re.compile(
    r"(?<!NCCL )(?<!<)\bwarn(?:ing)?\b|\b(?:info|debug|trace|diag|note|notice)\b|^(?-i:W) "
    r"|:core:(?:core|mr):",
    re.I,
)
_GRAVE = re.compile(r"fatal|abort|error|exception|panic|severe|critical|NCCL WARN", re.I)


class ErrorLine(NamedTuple):
    start: int
    # Where its first word of failure stands.
    sign: int
    end: int
    event: Event
    # It calls itself an error.
    is_grave: bool


class EventReader:
    def __init__(self, knowledge: Knowledge, is_for_many: bool = False) -> None:
        self._lexicon = Lexicon(knowledge)
        self._troubles = list(knowledge.troubles.values())
        wordings = (wording for _, each in ERRNOS.values() for wording in each)
        literals = (literal for trouble in self._troubles for literal in trouble.literals)
        # Those of a large log's lines that hold none of these are not read.
        self.literals = sorted({text.lower() for text in (*literals, *wordings)})
        self.signs = [ERRNO_WORDS, *(compile_pattern(each.pattern) for each in self._troubles)]
        self._signs = Patterns(self.signs, "troubles" if is_for_many else None)

    def error_lines(
        self, page: Page, is_explained: Callable[[int, int], bool] = lambda _start, _end: False
    ) -> Iterator[ErrorLine]:
        """The first sentence of each line that tells of a failure, unless its span is explained."""
        signs = self._signs.spans_in(page.text)
        done = 0
        for start, end in sorted(signs):
            if start >= done:
                first, last = _extent(page, start, end)
                # A flood without line ends has one message after another.
                first = done if done > page.line_start(start) else first
                errno = ERRNO_WORDS.search(page.text, start, last)
                if errno and ERRNO_WORDS.search(page.text, errno.end(), last):
                    last = errno.end()
                if line := self._read(page.text, first, start, last, is_explained):
                    yield line
                done = last

    def _read(
        self, text: str, first: int, sign: int, last: int, is_explained: Callable[[int, int], bool]
    ) -> ErrorLine | None:
        whole = text[first:last]
        opening = [found.end() for found in _SENTENCE_END.finditer(text, first, sign + 1)]
        closing = _SENTENCE_END.search(text, sign, last)
        start, end = max([first, *opening]), closing.start() if closing else last
        if is_explained(start, end):
            return None
        errno = first_errno(text[start:last])[0]
        is_supposed = _SUPPOSING.search(text, start, sign)
        is_counted = _NO_FAILURE.search(text[start:end])
        if (is_supposed and not errno) or is_counted or is_no_message(whole):
            return None
        # "Cannot allocate memory" names an errno, and not the operation that met it.
        before, after = (ERRNO_WORDS.sub(" ; ", x) for x in (text[start:sign], text[sign:end]))
        operations, objects = self._lexicon.read(before, after)
        if not objects:
            objects = self._lexicon.read(text[first:start], "")[1]
        troubles = [self._troubles[x - 1].id for x in self._signs.found_in(before + after) if x]
        size = stated_size(text[start:last])
        event = Event(whole, None, operations, objects, errno, tuple(troubles), size)
        return ErrorLine(start, sign, end, event, bool(_GRAVE.search(whole)))


def is_no_message(line: str) -> bool:
    return bool(_NO_MESSAGE.match(line))


def is_mild(line: str) -> bool:
    """Whether a line is only a warning, or says how the program goes on."""
    mild, grave = _MILD.search(line), _GRAVE.search(line)
    is_warning = mild is not None and (grave is None or mild.start() < grave.start())
    return is_warning or bool(_RECOVERS.search(line))


def _extent(page: Page, start: int, end: int) -> tuple[int, int]:
    """The line as it was printed, with the neighbours that belong to its sentence."""
    low, high = max(0, start - _REACH), min(len(page.text), end + _REACH)
    first, last = page.line_start(start), page.line_end(end - 1)
    while first > low and (_reads_on(page.text, first) or _FIELD.match(page.text, first)):
        first = page.line_start(first - 1)
    while last < high and _reads_on(page.text, last):
        last = page.line_end(last)
    return max(first, low), min(last, high)


def _reads_on(text: str, joint: int) -> bool:
    """Long lines were joined on a guess, so the next one must also read like their rest."""
    is_rest = _GOES_ON.match(text, joint) or ERRNO_WORDS.match(text, joint)
    is_open = _OPEN_END.search(text, max(0, joint - 8), joint)
    return bool(is_open or (is_rest and text[joint - 1] != "\n"))
