"""Read a message as a failed call and its errno, whatever its wording."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.knowledge.errnos import first_errno
from mpidoctor.knowledge.patterns import compile_pattern
from mpidoctor.knowledge.schema import Knowledge, Outcome
from mpidoctor.logs.paste import Page

ANY_CALL = "any"
# Running out of descriptors says the same for every call.
SELF_EVIDENT = ("EMFILE", "ENFILE")
ERRNO_REACH = 240
_SIZE = re.compile(
    r"\b(?:size|length|len)\s?[=: ]\s?(\d{1,20})\b(?!x)|\b(\d{1,20}) bytes", re.IGNORECASE
)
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


def stated_size(message: str) -> int | None:
    found = _SIZE.search(message)
    return int(found[1] or found[2]) if found else None


class CallReader:
    def __init__(self, knowledge: Knowledge) -> None:
        self._calls = knowledge.calls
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
            if call == ANY_CALL:
                errno = first_errno(page.text[mention.start() : mention.end() + 12])[0]
                yield FailedCall(mention.start(), mention.end(), call, errno)
                continue
            first, last = page.message_span(*mention.span())
            rest = page.text[mention.end() : min(last, mention.end() + ERRNO_REACH)]
            errno, length = first_errno(rest)
            if errno is None:
                if _FAILED_NEXT.match(rest):
                    yield FailedCall(mention.start(), mention.end(), call, None)
                continue
            end = mention.end() + length
            if (
                following
                and following.end() < end
                and self._call_named(following.group()) != ANY_CALL
            ):
                continue
            is_perror = re.match(r"(?:\([^()]*\))?\s?:", rest)
            if is_perror or FAILED.search(page.text, max(first, mention.start() - 120), end):
                yield FailedCall(mention.start(), end, call, errno)

    def _call_named(self, text: str) -> str | None:
        """A name that ends in an underscore stands for a whole family of functions."""
        name = " ".join(text.casefold().split())
        return self.call_of.get(name) or self.call_of.get(name[: name.find("_") + 1])

    def outcome(
        self, call_id: str, errno: str | None, message: str, size: int | None
    ) -> tuple[str, int | None]:
        """The call that the message is really about, and the first outcome that fits."""
        for other, pattern in self._calls[call_id].becomes.items():
            if compile_pattern(pattern).search(message):
                call_id = other
                break
        for candidate in (call_id, ANY_CALL):
            for index, outcome in enumerate(self._calls[candidate].outcome):
                if _fits(outcome, errno, message, size):
                    return candidate, index
        return call_id, None


def _fits(outcome: Outcome, errno: str | None, message: str, size: int | None) -> bool:
    if outcome.errno and errno not in outcome.errno:
        return False
    if not outcome.errno and errno in SELF_EVIDENT:
        return False
    if outcome.max_size is not None and (size is None or size > outcome.max_size):
        return False
    if outcome.min_size is not None and (size is None or size < outcome.min_size):
        return False
    return outcome.context is None or bool(compile_pattern(outcome.context).search(message))
