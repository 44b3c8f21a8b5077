"""Where a text holds a password, key or token. Records and reports share these rules.

A pattern is compiled only once a line has one of its hints, so most jobs start without any.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from .secret_names import NAME_HINTS, is_secret, kind_of_secret, stands_for_another

Span = tuple[int, int]

# What stands in a record for a secret.
HIDDEN = "(hidden)"


# In escaped, double or single quotes, or bare. A list of settings goes on after a comma.
_VALUE = (
    r"""(?:\\{1,7}"((?:(?!\\{1,7}").){1,4000})|"((?:\\.|[^"\\\n]){1,4000})"""
    r"""|'((?:'"'"'|'\\''|[^'\n]){1,4000})"""
    r"""|((?:\\ |(?![,;&][\w.-]{1,60}=|;\.?/|&&|\\{1,7}")[^\s"']){1,4000}))"""
)


class _Label(NamedTuple):
    # It ends where the value begins, and its group is the name that tells if that is a secret.
    pattern: str
    value: str = _VALUE


class _Rule(NamedTuple):
    # In lower case. Only the lines that hold one of them are searched.
    hints: str
    # The one group that takes part in a match is the secret.
    pattern: str


_NAME = r"([\w.-]{2,80})"
# The rest of one command, up to an option.
_THEN = r"\b[^\n;|&]{0,300}? "
_LABELS = [
    _Label(
        rf"""(?<![\w.-]){_NAME}(?:\\{{0,7}}["']\]?)?"""
        r"(?:[ \t]{1,40}=>?[ \t]{0,40}|=>[ \t]?|=(?!=)|[ \t]{0,40}:(?!:)[ \t]{0,40})"
        r"(?!(?i:bearer|basic|token) )"
    ),
    _Label(
        rf"""(?<![^\s"'])(?:--?(?:g?env|[a-z]{{0,4}}mca) +|--?|set(?:env)? +){_NAME}"""
        r"""(?:[ \t]{1,40}|["'], ?)(?!["']?-(?!(?=\w{6})\w*\d))"""
    ),
    _Label(rf"<(?:\w+:)?{_NAME}(?: [^<>\n]{{0,200}})?>", r"([^<\n]{1,4000})</"),
]
_RULES = [
    _Rule("bearer", r"(?:Bearer|(?<=: )bearer) +([\w.~+/=-]{4,})"),
    _Rule(
        "authorization",
        r"""(?i:authorization\\?["']?[:=] *\\?["']?(?:basic|token) +)([\w.~+/=-]+)""",
    ),
    _Rule("://", r"""://[^/\s:@"']{0,80}:(?!\d+/)([^\s@"']{1,200}(?:@[^\s/@"',]{1,200})*)@"""),
    _Rule("://", r"://((?=[\w-]*\d)[\w-]{20,200}|[A-Za-z]{24,200})@"),
    _Rule("@tcp(", r"\w:([^\s:@]{1,200})@tcp\("),
    _Rule("cookie:", r"""Cookie: +(\w+=[^"'\n]+)"""),
    _Rule("sig", r"""[?&](?:sig|(?:X-\w+-)?Signature)=([^\s&"']+)"""),
    _Rule(
        "hook telegram",
        r"(?:hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|office\.com/webhook\w*/"
        r"|api\.telegram\.org/bot)([\w/:@-]{8,})",
    ),
    _Rule("password", rf"\b(?:machine|login) +\S+ +password +{_VALUE}|^[ \t]*password +(\S+)$"),
    _Rule("identified", rf"(?i:identified by) +{_VALUE}"),
    # Short options mean a password only to these tools.
    _Rule("mysql mariadb", rf"\b(?:mysql|mariadb)[\w-]*{_THEN}-p{_VALUE}"),
    _Rule("sshpass", rf"\bsshpass +-p *{_VALUE}"),
    _Rule(
        "login mongo",
        rf"\b(?:(?:docker|podman|buildah|skopeo|registry|remote|oras|az|oc) +login|mongo\w*)"
        rf"{_THEN}-p[ =]?{_VALUE}",
    ),
    _Rule("login", rf"\b(?:wandb|vault) +login +(?:-\S+ +)*(?!-){_VALUE}"),
    _Rule("-stdin", rf"\becho +(?:-n +)?{_VALUE}[\"']? *\|[^\n;|&]{{0,300}}--password-stdin"),
    _Rule("redis-cli", rf"\bredis-cli{_THEN}-a +{_VALUE}"),
    _Rule("ipmitool sqlcmd zip", rf"\b(?:ipmitool|sqlcmd|zip|unzip){_THEN}-P *{_VALUE}"),
    _Rule("ldap", rf"\bldap[a-z]+{_THEN}-w +{_VALUE}"),
    _Rule("openssl", rf"\bopenssl{_THEN}(?:-[kK] +|-pass(?:in|out)? +pass:){_VALUE}"),
    _Rule(
        "curl lftp smbclient",
        rf"""\b(?:curl|lftp|smbclient){_THEN}(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =])"""
        rf"""["']?[^\s:,%"']{{1,80}}[:,%](?!//){_VALUE}""",
    ),
    _Rule("sqlplus", r"\bsqlplus +(?:-\w+ +)*\w+/([^\s@]+)"),
    _Rule(
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- hf_ sk- k_live_ k_test_ xox npm_ pypi- hvs.",
        r"(?<![A-Za-z0-9])(gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
        r"|(?:hf|npm|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{20,}|(?:sk-|pypi-Ag|hvs\.)[\w-]{20,}"
        r"|xox[a-z]-[\w-]{10,})",
    ),
    _Rule(
        "akia asia aiza ya00. ya29. dckr_pat_ eyj aaaab aaaac aaaae munge:",
        r"(?<![A-Za-z0-9])(A[KS]IA[A-Z0-9]{16}|(?:AIza|ya\d\d\.|dckr_pat_)[\w-]{20,}"
        r"|(?<![\w-])eyJ[\w-]{8,2000}\.[\w-]+\.[\w-]*|AAAA[BCE][\w+/]{60,}=*|MUNGE:[\w+/=]{20,}:)",
    ),
]
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    r"(?:(?:Proc-Type|DEK-Info): \S+|[\w+/=\s>\\])*"
    r"(?:-----END [A-Z ]{0,30}KEY[A-Z ]{0,6}-----)?"
)

_DIGITS_AS_ZEROS = str.maketrans("123456789", "000000000")


def secret_spans(text: str, is_word: Callable[[str], bool] = lambda _: False) -> list[Span]:
    """Return the places of the secrets, in order. `is_word` knows more values that are none."""
    joined = text.replace("\\\n", "  ")
    # Most lines of a long output differ only in their digits, so each shape is searched once.
    shapes = joined.translate(_DIGITS_AS_ZEROS).split("\n")
    distinct = list(set(shapes))
    ends = list(accumulate(len(shape) + 1 for shape in distinct))
    found_in_shapes = _spans_in(_Lines("\n".join(distinct)), lambda _: False)
    suspects = {distinct[bisect_right(ends, start)] for start, _ in found_in_shapes}
    spans, offset = [], 0
    for shape in shapes if suspects else ():
        if shape in suspects:
            line = _Lines(joined[offset : offset + len(shape)])
            spans += [(offset + start, offset + end) for start, end in _spans_in(line, is_word)]
        offset += len(shape) + 1
    if "PRIVATE KEY" in text:
        spans += [found.span() for found in re.finditer(_PRIVATE_KEY, text)]
    return merged([span for span in spans if not text.startswith(HIDDEN, span[0])])


def _spans_in(lines: _Lines, is_word: Callable[[str], bool]) -> Iterator[Span]:
    for label in _LABELS:
        yield from _labelled(label, lines, is_word)
    for rule in _RULES:
        for start, end in map(_value_span, lines.matches(rule.pattern, rule.hints)):
            if not stands_for_another(lines.text[start:end]):
                yield start, end


def _labelled(label: _Label, lines: _Lines, is_word: Callable[[str], bool]) -> Iterator[Span]:
    text, done = lines.text, 0
    for found in lines.matches(label.pattern, NAME_HINTS):
        if found.start() < done or not kind_of_secret(found[1]):
            continue
        if value := re.compile(label.value).match(text, found.end()):
            start, end = _value_span(value)
            is_prose = found[0].rstrip().endswith(":") and text[start - 1] not in "\"'"
            if is_secret(found[1], text[start:end], is_prose, is_word):
                yield start, end
                done = end


def merged(spans: list[Span]) -> list[Span]:
    """Return the spans in order, with those that overlap made one."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start < apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


def replaced(text: str, spans: list[Span], stand_in: Callable[[str], str]) -> str:
    """Return the text with a stand-in for each span. Later lines keep their numbers."""
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], stand_in(text[start:end]), "\n" * text.count("\n", start, end)]
        done = end
    return "".join(parts) + text[done:]


def _value_span(found: re.Match[str]) -> Span:
    """Return the place of a match's value, without the punctuation that follows a bare one."""
    start, end = found.span(found.lastindex or 0)
    if found.string[start - 1] in "\"'" or found.string[end : end + 1] in ("@", "<"):
        return start, end
    return start, start + len(found.string[start:end].rstrip(",;.)}]"))


class _Lines:
    """Searches only the lines of a text that hold a hint."""

    def __init__(self, text: str) -> None:
        self.text = text
        # One byte a character, so that places in it are places in the text.
        self._lowered = text.encode("ascii", "replace").lower()

    def matches(self, pattern: str, hints: str) -> Iterator[re.Match[str]]:
        """Yield the matches in the order of the text."""
        present = [hint for hint in hints.encode().split() if hint in self._lowered]
        if present:
            compiled = re.compile(pattern, re.MULTILINE)
            for start, end in sorted({line for hint in present for line in self._with(hint)}):
                yield from compiled.finditer(self.text, start, end)

    def _with(self, hint: bytes) -> Iterator[Span]:
        lowered, end = self._lowered, 0
        while (place := lowered.find(hint, end)) >= 0:
            end = lowered.find(b"\n", place) + 1 or len(lowered)
            yield lowered.rfind(b"\n", 0, place) + 1, end
