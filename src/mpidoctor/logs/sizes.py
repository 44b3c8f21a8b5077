"""The size of the request that a message says has failed."""

from __future__ import annotations

import re

# A negative size stands as the size_t that the allocator would have got.
_WRAP = 2**64
_NUMBER = r"-?(?:0x[0-9a-f]{1,16}|\d{1,3}(?:,\d{3}){1,6}|\d{1,24}(?:\.\d{0,9})?(?:e\+?\d\d?)?)"
_UNIT = r"[kmgtpe](?:i?b(?:ytes?)?)|(?:kilo|mega|giga|tera)bytes?|bytes?"
_AMOUNT = re.compile(rf"({_NUMBER})\s*({_UNIT}|[kmgt]|b)?", re.I)
_STATED = re.compile(
    rf"(?:\b(?:size|length|len|n?bytes|requested|[mc]alloc of|[mc]alloc(?=\())\s?[=: (]\s*"
    rf"|(?=(?<![\w.-]){_NUMBER} ?(?:{_UNIT})\b))({_NUMBER})(?![\w.]\d|x)(?: ?({_UNIT})\b)?",
    re.I,
)
# What is there or allowed, as against what was asked for.
_NOT_ASKED_BEFORE = re.compile(
    r"(?:total|free|available|limit|max\w*|capacity|used|usage|reserved|allocated|only|page)"
    r"[\w ]{0,14}\W{0,3}$",
    re.I,
)
_NOT_ASKED_AFTER = re.compile(r"\W{0,2}(?:total|free|available|already|in use|used|reserved)", re.I)


def stated_size(message: str) -> int | None:
    for found in _STATED.finditer(message):
        before = message[max(0, found.start() - 30) : found.start()]
        if not (_NOT_ASKED_BEFORE.search(before) or _NOT_ASKED_AFTER.match(message, found.end())):
            return _in_bytes(found[1], found[2])
    return None


def parse_size(text: str) -> int | None:
    """The bytes in a text such as "4096", "-1", "0x1000" or "7.28 TiB"."""
    found = _AMOUNT.fullmatch(text.strip())
    return _in_bytes(found[1], found[2]) if found else None


def _in_bytes(number: str, unit: str | None) -> int:
    number = number.lower().replace(",", "")
    is_whole = number.lstrip("-").isdecimal()  # A float would round a size that has wrapped.
    amount = int(number, 16) if "x" in number else int(number) if is_whole else float(number)
    size = int(amount * 1024 ** "bkmgtpe".index((unit or "b")[0].lower()))
    return min(size, _WRAP - 1) if size >= 0 else max(_WRAP + size, _WRAP // 2)
