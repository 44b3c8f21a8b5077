"""Tell people's questions and guesses from what they state and from what programs print.

Programs ask and speak in the first person too, so only a mail is searched for guesses.
"""

from __future__ import annotations

import re

from mpidoctor.knowledge.errnos import ERRNO_WORDS
from mpidoctor.logs.paste import Page

_SENTENCE_END = re.compile(r"[.!?](?=\s+[A-Z])|\n")
_QUESTION = re.compile(r"[\w)'\"`]\?(?:\s|$)")
_QUESTION_OPENING = re.compile(r"\s*(?:Is|Was|Are|Does|Did|Any|Could|Has)\b")
_GUESS = re.compile(
    r"\b(?:maybe|perhaps|my (?:guess|bet|hunch|money)|I(?:'d| would| do not| don't)? "
    r"(?:think|guess|suspect|bet|wonder|believe|doubt|assume|suggest|recommend|remember|recall)"
    r"|(?:have|did|do|can|could|would|are) you|(?:could|might) (?:it|this|that) be"
    r"|(?:it|this|that) (?:could|might|may) be"
    r"|(?:sounds|smells|feels) like|(?:if|unless) you (?:see|saw|get|got)|(?:look|grep) for"
    r"|last (?:time|year|month)|(?:I|we) (?:once|never|used to)|years? ago"
    r"|(?:do not|don't|did not|didn't) (?:see|get)|no sign of|reminds me|colleague|someone)\b",
    re.IGNORECASE,
)
# No program opens a line so, and goes on to a message in the same sentence.
_ASKED_OF_A_PERSON = re.compile(
    r"(?:(?:Do|Did|Have|Can|Could) you (?:also |ever )?(?:see|seen|get|got|find|grep|look for)"
    r"|I (?:think|guess|suspect|wonder) (?:that|it|this|if|whether)|My (?:guess|bet|hunch) is)\b"
)
_ADVICE = re.compile(
    r"\b(?:try(?! to)|(?:up|down)grad\w+ to|(?:switch|move|go back) to|should|need|requires?"
    r"|at least|recommend\w*|suggest\w*|please (?:use|set|install)|you (?:can|could|may|might)"
    r"|(?:fixed|added|removed) in|as of|since|starting with|(?:built|compiled) (?:for|against)"
    r"|works? (?:\w+ )?(?:with|on|under))\b[^:;]{0,60}$",
    re.IGNORECASE,
)
_VALUE = re.compile(r"\d\.\d|(?:=|\bis|\bto) ?(?:\d|unlimited)")
_FAILURE = re.compile(
    r"fail|\berr|cannot|unable|(?:not|n't)\b|out of|too (?:many|l|big)|exceed|exhaust|denied|refus"
    r"|timed? ?out|invalid|insufficient|mismatch|overflow|unreachable|oom\b",
    re.IGNORECASE,
)
_REACH = 300


def _sentence_start(page: Page, start: int) -> int:
    earliest = max(0, start - _REACH)
    before = _SENTENCE_END.split(page.text[earliest : start + 1])[-1]
    return min(start, start + 1 - len(before))


def is_guess(page: Page, start: int, end: int) -> bool:
    """Whether a match stands in somebody's question or conjecture."""
    if page.is_printed(start):
        return False
    line = page.line_start(start)
    if not page.is_mail:
        is_asked = _ASKED_OF_A_PERSON.match(page.text, line, start)
        return bool(is_asked) and _sentence_start(page, start) <= line
    first = _sentence_start(page, start)
    # "Do you know this one:" leads up to output.
    if line == start and page.text[first:start].rstrip().endswith(":"):
        first = start
    # What follows a message is its own advice, or a remark on output that was really seen.
    guesses = _GUESS.finditer(page.text, first, start)
    if any(not page.is_printed(guess.start()) for guess in guesses):
        return True
    after = page.text[end - 1 : min(end + _REACH, page.line_end(max(start, end - 1)))]
    stop = _SENTENCE_END.search(after)
    is_question = _QUESTION.search(after[: stop.end()] if stop else after)
    return bool(is_question and _QUESTION_OPENING.match(page.text, first))


def is_prose(page: Page, start: int, end: int) -> bool:
    """A stricter test, for loose matches and clues: a value that is only advised fails too."""
    # The match may be a whole sentence, and a guess stands before the failure that it names.
    signs = (words.search(page.text, start, end) for words in (_FAILURE, ERRNO_WORDS))
    if spans := [sign.span() for sign in signs if sign]:
        return is_guess(page, *min(spans))
    is_advised = _VALUE.search(page.text, start, end) and is_advice(page, start)
    return bool(is_advised) or is_guess(page, start, end)


def is_advice(page: Page, start: int) -> bool:
    """Whether the words before a version or a setting make it another than the job's own."""
    first = max(_sentence_start(page, start), page.line_start(start))
    return bool(_ADVICE.search(page.text, first, start))
