"""Find the functions that a message says have failed, with their errnos."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.knowledge.errnos import first_errno
from mpidoctor.knowledge.patterns import compile_pattern
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs.paste import Page

ERRNO_REACH = 240
FAILED = re.compile(
    r"fail|error|cannot|can't|could ?n[o']t|unable|returned -1|= -1|returned NULL|refused|denied"
    r"|fatal|unavailable|not available|does not exist|exhausted|exceeded|insufficient|not enough",
    re.IGNORECASE,
)
_FAILED_NEXT = re.compile(r"\s?(?:\([^()\n]{0,120}\))?:? (?:call )?(?:fail|error)", re.IGNORECASE)


class FailedCall(NamedTuple):
    start: int
    end: int
    call: str
    errno: str | None


class CallReader:
    def __init__(self, knowledge: Knowledge) -> None:
        self.call_of = {
            name.lower(): call.id for call in knowledge.calls.values() for name in call.names
        }

    def failed_calls(self, page: Page, names: list[str]) -> Iterator[FailedCall]:
        """Each mention of one of these names that has an errno, or is said to have failed."""
        if not names:
            return
        longest_first = "|".join(
            re.escape(name) + (r"\w+" if name.endswith("_") else "")
            for name in sorted(names, key=len, reverse=True)
        )
        # "_mmap" is part of another name, and "mmap.c" is a file.
        pattern = compile_pattern(rf"(?<![\w/.-])(?:{longest_first})(?![\w+-]|\.\w)")
        mentions = list(pattern.finditer(page.text))
        for mention, following in zip(mentions, [*mentions[1:], None]):
            call = self._call_named(mention.group())
            if call is None:
                continue
            first, last = page.message_span(*mention.span())
            rest = page.text[mention.end() : min(last, mention.end() + ERRNO_REACH)]
            errno, length = first_errno(rest)
            if errno is None:
                if _FAILED_NEXT.match(rest):
                    yield FailedCall(mention.start(), mention.end(), call, None)
                continue
            end = mention.end() + length
            if following and following.end() < end:
                continue
            is_perror = re.match(r"(?:\([^()]*\))?\s?:", rest)
            if is_perror or FAILED.search(page.text, max(first, mention.start() - 120), end):
                yield FailedCall(mention.start(), end, call, errno)

    def _call_named(self, text: str) -> str | None:
        """A name that ends in an underscore stands for a whole family of functions."""
        name = " ".join(text.casefold().split())
        return self.call_of.get(name) or self.call_of.get(name[: name.find("_") + 1])
