"""The nodes and modules that an output names at its start and its end, also when all went well."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.logs.hosts import HOST_PATTERNS, is_host
from mpidoctor.logs.listener import Listener
from mpidoctor.record.nodesets import expand_nodes

HEAD_BYTES, TAIL_BYTES = 4096, 2048
_NODE = r"[A-Za-z](?:[A-Za-z0-9.-]|\[[\d,-]+\]){0,200}"
_LIST = rf"<?(?:\d+\*)?(?P<nodes>{_NODE}(?:(?:, ?| ){_NODE}){{0,255}})(?![\w/])"
_WORD = r"(?:node|host|processor)(?:[ _]?(?:list|name))?(?:s|\(s\))?"
_STATED = [
    re.compile(rf"{_WORD}(?: allocated| used| assigned)?\s*(?:[:=]|\bis\b)\s*{_LIST}", re.I),
    re.compile(rf"\b(?:on|from) (?:the )?{_WORD}:? +{_LIST}", re.I),
]
# In these a device may stand in a node's place.
_IMPLIED = [
    re.compile(
        rf"\b(?:run|start|execut|rank|hello|job|process).{{0,80}}? (?:on|from):? {_LIST}", re.I
    ),
    re.compile(rf"\b{_WORD} {_LIST}", re.I),
]
# A quick search of lower-case text finds the few lines that are worth trying.
_SIGN_WORDS = ("node", "host", "processor", " on ", " on:", " from")
_SIGN = re.compile(r"node|host|processor| (?:on|from):? [a-z][a-z.-]*[\d\[]")
_ELSEWHERE = re.compile(
    r"submit|pbs_o_|sge_o_|login|exclud|built|compiled|build|licen[cs]e|server\b"
)
_NO_NODE = re.compile(
    r"(?:gpu|cpu|cuda|numa|socket|core)\d|[AHV]100|(?:step|rank|port|level|grid)\d+"
    r"|(?:eth|ib|ibp|en[ops]|bond|rxe|siw|cxi|efa|hsn|qib|mthca|irdma)\d\w*",
    re.I,
)
_PREFIXES = HOST_PATTERNS[:2]
# What `hostname` prints, at the very start.
_BARE = re.compile(r"[a-z][a-z0-9-]*\d\d(?:\.[a-z][a-z.-]+\.[a-z]+)?")
_FIRST_LINES = 3
_LISTED_MODULE = re.compile(r"(?:(?<!\S)\d+\) +|^Loading (?:module:? )?)([\w.+-]+/[\w.+/-]+)")


class Banners(Listener):
    """Keeps the first and the last lines of each log that is read."""

    def __init__(self) -> None:
        self._heads: dict[str, bytes] = {}
        self._tails: dict[str, bytes] = {}

    def on_block(self, name: str, block: bytes) -> None:
        if name not in self._heads:
            head = block[:HEAD_BYTES].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            self._heads[name] = head[: head.rfind(b"\n") + 1]
        self._tails[name] = block[-TAIL_BYTES:].partition(b"\n")[2]

    def nodes(self) -> set[str]:
        heads = [each.decode("utf-8-sig", "replace") for each in self._heads.values()]
        tails = [each.decode(errors="replace") for each in self._tails.values()]
        first = (line.strip() for head in heads for line in head.split("\n", _FIRST_LINES)[:-1])
        return {*filter(_BARE.fullmatch, first), *nodes_in("\n".join(heads + tails))}

    def modules(self) -> set[str]:
        heads = (each.decode(errors="replace") for each in self._heads.values() if b"Load" in each)
        lines = (x for head in heads for x in head.split("\n") if "Load" in x or ") " in x)
        return {module for line in lines for module in _LISTED_MODULE.findall(line)}


def nodes_in(text: str) -> Iterator[str]:
    for pattern in _PREFIXES:
        yield from filter(is_host, set(pattern.findall(text)))
    lowered = text.lower()
    if not any(word in lowered for word in _SIGN_WORDS):
        return
    for line in set(text.splitlines()):
        lowered = line.lower()
        if _SIGN.search(lowered) and not _ELSEWHERE.search(lowered):
            yield from _nodes_of_line(line)


def _nodes_of_line(line: str) -> Iterator[str]:
    for form in _STATED + _IMPLIED:
        found = form.search(line)
        if found is None:
            continue
        for folded in re.findall(_NODE, found["nodes"]):
            # The list ends at the first plain word.
            is_device = form in _IMPLIED and _NO_NODE.fullmatch(folded)
            if is_device or not re.search(r"\d", folded.partition(".")[0]):
                break
            yield from filter(is_host, expand_nodes(folded.rstrip(".-")))
