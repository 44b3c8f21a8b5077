"""Undo what terminals, launchers, mailers and web pages do to job output."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import AnyStr, NamedTuple

from mpidoctor.logs import mail
from mpidoctor.logs.escaped import unescaped
from mpidoctor.logs.translations import translated_in

TERMINAL_CODE = re.compile(
    r"(?:\x1b|\^\[|\\033|\\e|\\x1b|#033|\u241b)\[[0-9;?]{0,24}[a-zA-Z]"
    r"|\[[0-9]{1,2}(?:;[0-9]{1,3}){0,4}m(?![a-z]{2}\])"
    r"|\x1b\][^\x07\x1b\n]{0,200}(?:\x07|\x1b\\)|\x1b[()][A-Z0-9]"
)
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u00ad\u200b-\u200f\u2060\ufeff\ufffd]+")
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|lt|gt|amp|quot|apos|nbsp|[mn]dash);")
_HTML_TAG = re.compile(r"</?(?:pre|code|br|p|div|span|tt|blockquote)(?: [^<>\n]{0,200})?/?>")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u00a0\u202f\t", "''\"\"   ")
_QUOTE = re.compile(r"(?: *>)+ ?")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIX = re.compile(
    r"(?: *(?:\d{1,7}:(?: |$)|\[\d{1,7}\](?: |$)|\[rank ?\d+\]: ?"
    rf"|(?:\w{{3}} \w{{3}} +\d+ {_CLOCK} \d{{4}})?(?:\[[^\[\] ]{{1,80}}\]){{0,3}}<std\w{{3,4}}>: ?"
    rf"|\[?(?:\d{{4}}-\d\d-\d\d[T ]|\w{{3}} +\d+ )?{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?\]?:?(?: |$)"
    r")){1,3}"
)
_FENCE = re.compile(r" *(?:```|~~~)\w* *$")
# How messages begin, so that one is not taken for the wrapped end of the one before.
_NEW_MESSAGE = re.compile(
    r"\[\d+\.\d+\]|\[[\w.@-]+ ?:\s?\w|\[[\w.-]+\]\[|libfabric:\d|(?:srun|slurmstepd)\b\S*:"
    r"|[\w.-]+:(?:rank|pid|\d+:)\d|#\d+ |\$ |[-=]{8}|\w+\(\d+\)\.+:|Abort\(|export \w+="
)
_OPENING = re.compile(rf"(?! *\d+:\d)(?:{_PREFIX.pattern})|{_NEW_MESSAGE.pattern}")
# A level or a program's name, which people do not begin a sentence with.
_TAG = re.compile(r"\W{0,4}(?:ERROR|FATAL|WARN|Error\b|Warning\b)|[a-z_./][\w./-]*(?:\(\))?: ")
_RULE = re.compile(r"-{70,}$")
_DIGITS = re.compile(r"\d+")
_MOST_CONTESTED = 60
# What `plain` takes out of ASCII text.
MARKINGS = (TERMINAL_CODE, _HTML_TAG, _ENTITY, re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"))
_NARROWEST_WRAP, _WIDEST_WRAP = 30, 132
_USUAL_WRAP = 60
# So many of the longest lines show whether the right edge is straight.
_EDGE_LINES = 100
_LONGEST_MESSAGE = 4000


class Line(NamedTuple):
    number: int
    text: str
    # The length before quote marks and prefixes were taken off, and that of the prefix alone.
    width: int
    prefix: int
    # Whether a space stood at the break that ends it.
    is_padded: bool
    # Whether its form or its place shows that a program wrote it.
    is_printed: bool = False


class Page:
    """Cleaned text with one message a line, which remembers where each piece stood."""

    def __init__(self, lines: list[Line], joints: list[str], is_mail: bool = False) -> None:
        self.lines, self.joints, self.is_mail = lines, joints, is_mail
        self._numbers = [line.number for line in lines]
        self._starts = []
        pieces, offset = [], 0
        for line, joint in zip(lines, joints):
            self._starts.append(offset)
            pieces.append(line.text + joint)
            offset += len(pieces[-1])
        self.text = "".join(pieces)
        self._translate()

    def _translate(self) -> None:
        """Put glibc's messages into English. Lines are joined first, since one may be wrapped."""
        pieces, done, shift, index = [], 0, 0, 0
        for start, end, english in translated_in(self.text):
            while index < len(self._starts) and self._starts[index] < end:
                self._starts[index] = min(self._starts[index], start + len(english)) + shift
                index += 1
            pieces += [self.text[done:start], english]
            done, shift = end, shift + len(english) - (end - start)
        if pieces:
            self._starts[index:] = [start + shift for start in self._starts[index:]]
            self.text = "".join(pieces) + self.text[done:]

    def is_printed(self, offset: int) -> bool:
        return self.lines[bisect_right(self._starts, offset) - 1].is_printed

    def line_number(self, offset: int) -> int:
        return self._numbers[bisect_right(self._starts, offset) - 1]

    def piece_number(self, offset: int) -> int:
        """Which of the messages that share a line, as in a flattened thread."""
        index = bisect_right(self._starts, offset) - 1
        return index - bisect_left(self._numbers, self._numbers[index])

    def line_start(self, offset: int) -> int:
        """Where the line begins as it was given, before any joining."""
        return self._starts[bisect_right(self._starts, offset) - 1]

    def line_end(self, offset: int) -> int:
        following = bisect_right(self._starts, offset)
        return self._starts[following] if following < len(self._starts) else len(self.text)

    def message_span(self, start: int, end: int) -> tuple[int, int]:
        """Bounded, since one line can hold a whole flood."""
        low, high = max(0, start - _LONGEST_MESSAGE), min(len(self.text), end + _LONGEST_MESSAGE)
        stop = self.text.find("\n", max(start, end - 1), high)
        return max(low, self.text.rfind("\n", low, start) + 1), high if stop < 0 else stop


class Layout(NamedTuple):
    """What the whole of a text tells of how each part of it is to be read."""

    # Lines that would have passed this width may be wrapped between words.
    wrap: int
    # The greatest width, at which words may be cut.
    column: int
    # Wrapping between words leaves a ragged edge, and a terminal leaves a straight one.
    is_straight: bool = False
    is_mail: bool = False


def layout_of(texts: list[AnyStr], widths: list[int], is_mail: bool = False) -> Layout:
    column = max(widths, default=0)
    spaced = (width for text, width in zip(texts, widths) if len(text.split(None, 1)) > 1)
    wrap = 0
    while wrap < _USUAL_WRAP and (width := next(spaced, None)) is not None:
        wrap = max(wrap, width)
    edge: dict[AnyStr, int] = {}
    if _NARROWEST_WRAP <= column <= _WIDEST_WRAP:
        long = ((text, width) for text, width in zip(texts, widths) if width > column - 8)
        edge = {text.strip()[:12]: width for text, width in islice(long, _EDGE_LINES)}
    is_straight = len(edge) > 2 and list(edge.values()).count(column) > 0.7 * len(edge)
    return Layout(min(wrap, _USUAL_WRAP), column, is_straight, is_mail)


def pages(text: str, first_line: int = 1, layout: Layout | None = None) -> list[Page]:
    """The readings of a text: two, the likelier first, when words may be cut at a fixed column.

    With a `layout`, the text is a passage of a longer one that has been made plain.
    """
    text = text if layout else plain(text)
    lines = _lines(text, first_line)
    wrap, column, is_straight, is_mail = layout or layout_of(
        [line.text for line in lines], [line.width for line in lines], mail.is_mail(text)
    )
    joints = [_joint(line, after, wrap, column) for line, after in zip(lines, lines[1:])] + ["\n"]
    # Lines that differ only in their numbers are a program's progress, which no mailer wrapped.
    shapes = [_DIGITS.sub("", line.text) for line in lines]
    for index in range(1, len(lines) - 1):
        if shapes[index] == shapes[index - 1] and not lines[index].text.endswith(" \\"):
            joints[index - 1] = "\n"
            if not lines[index + 1].text.startswith(":"):
                joints[index] = "\n"
    readings = [Page(lines, joints, is_mail)]
    if _NARROWEST_WRAP <= column <= _WIDEST_WRAP:
        cut = [
            (" " if line.is_padded else "") if _is_cut(line, after, column) else joint
            for line, after, joint in zip(lines, lines[1:], joints)
        ]
        if cut != joints[:-1]:
            readings.insert(0 if is_straight else 1, Page(lines, [*cut, "\n"], is_mail))
    return readings


def contested(one: Page, other: Page) -> list[Page]:
    """Return two readings of a text, cut down to a few of the places where they differ."""
    places: dict[str, int] = {}
    for index, (line, after) in enumerate(zip(one.lines, one.lines[1:])):
        if one.joints[index] != other.joints[index] and len(places) < _MOST_CONTESTED:
            places.setdefault(_DIGITS.sub("", line.text + after.text), index)
    kept = sorted({*places.values(), *(index + 1 for index in places.values())})
    lines = [one.lines[index] for index in kept]
    return [Page(lines, [page.joints[index] for index in kept]) for page in (one, other)]


def _is_cut(line: Line, after: Line, column: int) -> bool:
    return line.width == column and bool(after.text) and not _NEW_MESSAGE.match(after.text)


def plain(text: str) -> str:
    text = _UNSEEN.sub("", TERMINAL_CODE.sub("", text))
    if "<" in text:
        text = _HTML_TAG.sub(lambda tag: "\r" if tag.group().startswith("<br") else "", text)
    if _ENTITY.search(text):
        text = _unescape(_unescape(text))
    return text.translate(_TYPOGRAPHY)


def _lines(text: str, first_line: int) -> list[Line]:
    lines: list[Line] = []
    is_fenced = is_in_help_block = False
    for number, whole in enumerate(text.split("\n"), first_line):
        whole = whole.rstrip("\r")
        quote = _QUOTE.match(whole)
        margin = quote.end() if quote else 0
        for piece, is_escaped in _pieces(whole[margin:]):
            prefix = _PREFIX.match(piece)
            skip = prefix.end() if prefix else 0
            body = piece[skip:].strip()
            if _FENCE.match(piece):
                body, is_fenced = "", not is_fenced
            elif _RULE.match(body):
                is_in_help_block = not is_in_help_block
            is_set_off = is_escaped or is_fenced or is_in_help_block
            is_printed = bool(is_set_off or skip or _TAG.match(body) or _NEW_MESSAGE.match(body))
            if lines and piece[:1] == " ":
                lines[-1] = lines[-1]._replace(is_padded=True)
            lines.append(
                Line(number, body, margin + len(piece), skip, piece[-1:] == " ", is_printed)
            )
    return lines


def _pieces(line: str) -> Iterator[tuple[str, bool]]:
    """Yield the lines that were put into this one, and whether each stood in a string."""
    for part in line.split("\r"):
        if (inner := unescaped(part)) is not None:
            yield from ((piece, True) for piece in re.split("[\r\n]", plain(inner)))
        elif " >" in part:
            yield from ((piece, False) for piece in mail.unflattened(part, _OPENING))
        else:
            yield part, False


def _unescape(text: str) -> str:
    import html

    return _ENTITY.sub(lambda entity: html.unescape(entity.group()).replace("\n", "\r"), text)


def _joint(line: Line, after: Line, wrap: int, column: int) -> str:
    """A space where a line seems to go on in the next one, else a line end."""
    if not line.text or not after.text or _NEW_MESSAGE.match(after.text):
        return "\n"
    if after.text[0] == ":" or line.text.endswith(" \\"):
        return " "
    next_word = after.text.split(" ", 1)[0]
    was_wrapped = (
        wrap >= _NARROWEST_WRAP
        and not after.prefix
        and (line.width <= _WIDEST_WRAP or " " not in line.text)
        and line.width + 1 + len(next_word) > wrap
    )
    if not was_wrapped:
        return "\n"
    last_word = line.text.rsplit(" ", 1)[-1]
    is_long_word = line.width == column and len(last_word + next_word) > column
    return "" if is_long_word or (last_word[-1] == "-" and last_word[-2:-1].isalpha()) else " "
