"""Tell whether a text is somebody's mail or post, and undo the flattening of one."""

from __future__ import annotations

import re

_SIGN = re.compile(
    r"^[> ]*(?:(?:From|To|Cc): .*(?:@| at )|Subject: |-+ ?Original Message|(?:```|~~~)\w* *$"
    r"|(?:Hi|Hello|Hey|Dear)\b(?!,? (?i:world|from|I am|I'm|rank))[\w .-]{0,30}(?:,|$)"
    r"|(?:Thanks|Thank you|(?:Best|Kind) regards|Regards|Cheers|Best)(?: in advance)?[,!.]? *$)"
    r"|\b(?:wrote|writes): *(?:>|$)",
    re.MULTILINE,
)
_QUOTED = re.compile(r"^ *>(?: |>|$)", re.MULTILINE)
_MARK = re.compile(r"(?<=\S) +>(?: ?>)*(?: |$)")
# As in "size 10 > limit 5", "n > 0" and "a_len > b_len".
_LEFT_OPERAND = re.compile(r"(?:\d(?: ?(?:[KMGT]i?B?|bytes))?\)?|\b[a-z]|[a-z]_\w+)$")
_RIGHT_OPERAND = re.compile(
    r"(?:[a-z_]+[ =:]{1,2}){0,2}\(?-?\d|[a-z]\b(?! [a-z])|[a-z]+_\w+(?![\w(:])"
)
_SOURCE_CODE = re.compile(r"&&|\|\||2>|[Aa]ssert")
_LONG_LINE = 120
# A mail has a line with one of these.
SIGNS = (_SIGN, _QUOTED)


def is_mail(text: str) -> bool:
    """Return whether it has a header, a greeting, a fence or much quoting."""
    text = text.replace("\r", "\n")
    quoted = len(_QUOTED.findall(text))
    return bool(_SIGN.search(text)) or (quoted > 1 and 3 * quoted > text.count("\n"))


def unflattened(line: str, opening: re.Pattern[str]) -> list[str]:
    """Split a quoted text that was put on one line. `opening` matches how a message begins."""
    sure, unsure = [], []
    for mark in _MARK.finditer(line):
        if "> >" in mark[0] or mark.end() == len(line) or opening.match(line, mark.end()):
            sure.append(mark.span())
        elif not _is_comparison(line, *mark.span()):
            unsure.append(mark.span())
    enough = 2 if len(line) > _LONG_LINE else 3
    is_flat = len(sure + unsure) >= enough and (len(line) > 1000 or not _SOURCE_CODE.search(line))
    cuts = sorted(sure + unsure) if is_flat or (unsure and _SIGN.search(line)) else sure
    edges = [0, *(edge for cut in cuts for edge in cut), len(line)]
    return [line[start:end] for start, end in zip(edges[::2], edges[1::2])]


def _is_comparison(line: str, start: int, end: int) -> bool:
    left = _LEFT_OPERAND.search(line, max(0, start - 40), start)
    return bool(left and _RIGHT_OPERAND.match(line, end))
