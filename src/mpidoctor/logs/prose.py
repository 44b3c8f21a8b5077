"""Tell what people wrote in a thread from what programs printed."""

from __future__ import annotations

import re

from mpidoctor.logs.paste import Page

_SENTENCE_END = re.compile(r"[.!?](?=\s+[A-Z])|\n")
_QUESTION = re.compile(r"[a-z)'\"`]\?(?:\s|$)")
_GUESS = re.compile(
    r"\b(?:maybe|perhaps|my (?:guess|bet|hunch|money)|I(?:'d| would| do not| don't)? "
    r"(?:think|guess|suspect|bet|wonder|believe|doubt|assume|suggest|recommend|remember|recall)"
    r"|(?:have|did|do|can|could|would|are) you|(?:could|might) (?:it|this|that) be"
    r"|(?:sounds|smells|feels) like|(?:if|unless) you (?:see|saw|get|got)|(?:look|grep) for"
    r"|last (?:time|year|month|week)|(?:I|we) (?:once|never|used to|saw|had)|years? ago"
    r"|(?:do not|don't|did not|didn't) see|no sign of|reminds me|colleague|someone)\b",
    re.IGNORECASE,
)
_PERSONAL = re.compile(r"(?<![\w/.=-])(?:I(?:'[a-z]+)? [a-z]|(?:[Mm]y|[Oo]ur|[Ww]e|[Tt]ry) [a-z])")
_REACH = 300


def _around(page: Page, start: int, end: int) -> tuple[str, str]:
    """The rest of the sentence, before and after a match."""
    before = _SENTENCE_END.split(page.text[max(0, start - _REACH) : start])[-1]
    after = page.text[end : end + _REACH]
    stop = _SENTENCE_END.search(after)
    return before, after[: stop.end()] if stop else after


def is_guess(page: Page, start: int, end: int) -> bool:
    """Whether a match stands in somebody's question or conjecture."""
    before, after = _around(page, start, end)
    # Prose that follows on the next line says nothing about the output above it.
    on_line = page.text[end : min(end + len(after), page.line_end(max(start, end - 1)))]
    if before.rstrip().endswith(":") and page.line_start(start) == start:
        before = ""
    return bool(_GUESS.search(before) or _GUESS.search(on_line)) or bool(
        _QUESTION.search(page.text[end - 1 : end] + on_line) and _reads_as_sentence(before)
    )


def is_prose(page: Page, start: int, end: int) -> bool:
    """A stricter test, for loose matches and settings: anything in the first person fails too."""
    if is_guess(page, start, end):
        return True
    sentence = _around(page, start, end)[0] + page.text[start:end]
    on_line = sentence[-(end - page.line_start(start)) :]
    return bool(_PERSONAL.search(on_line) or _GUESS.search(page.text[start:end]))


def _reads_as_sentence(opening: str) -> bool:
    return re.match(r"\s*(?:Is|Was|Are|Does|Did|Any|What|Why|How|Could|Has)\b", opening) is not None
