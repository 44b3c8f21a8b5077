"""Find the operations and objects that a message speaks of, in its words and function names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from mpidoctor.knowledge.schema import Knowledge, Term

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[a-z][a-z0-9]*")
_SHORTEST_STEM, _LONGEST_STEM, _LONGEST_PHRASE = 2, 14, 4
_REMEMBERED_PHRASES = 20_000
# Users name their nodes and folders after anything, such as "gpu-07" and "/home/ann/shm".
_NAME = re.compile(
    r"\[[\w.@-]+ ?:\s?\d+(?::\w+)*\]|(?<![\w-])(?!dma-|ld-)[a-z][\w-]{0,40}-\d[\w.-]*"
    r"|(?<![\w/])(?!/(?:dev|sys|proc|tmp)\b)[.~]{0,2}(?:/[^\s/:'\"()]+)+/"
    r"|\b(?:on|from|to) (?:host|node) [\w.-]+|\bhost(?:name)?[:=] ?[\w.-]+",
    re.I,
)
_ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}\b")
# The calls that a failure went up through, whatever it was.
_CALLER = re.compile(
    r"\b\w+_\w+\(\d+\)\.*:"
    r"|\b(?:P?MPI|internal)_(?!Comm_(?:dup|split) failed)[A-Z][a-z]\w*(?:\(.*\))?"
)
# Where in a library the message was printed, which says less than the message itself.
_PLACE = re.compile(
    r"(?<![\w./-])(?:[\w./-]+\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|inl|f90|f|py|txt)\b[:\w]*"
    r"|libfabric:\S+|\w+_\w+(?=\]| \([\w/.]+:\d+\)))",
    re.I,
)


def words_of(text: str) -> list[str]:
    """Names such as ibv_reg_mr and cudaMalloc come apart."""
    return _WORD.findall(_HUMP.sub(" ", text).lower())


def _without_names(text: str) -> str:
    return _ADDRESS.sub(" peer ", _NAME.sub(" ", _CALLER.sub(" ", text)))


class Lexicon:
    def __init__(self, knowledge: Knowledge) -> None:
        # A phrase that ends in "*" is a stem.
        self._meanings: dict[str, list[Term]] = {}
        for term in (*knowledge.operations.values(), *knowledge.objects.values()):
            for phrase in term.words:
                star = "*" if phrase.endswith("*") else ""
                key = " ".join(words_of(phrase)) + star
                self._meanings.setdefault(key, []).append(term)
        self._openings = {key.split()[0] for key in self._meanings if " " in key}
        self._ranks = {name: rank for rank, name in enumerate(knowledge.objects)}
        self._operations = knowledge.operations
        self._meaning = lru_cache(_REMEMBERED_PHRASES)(self._look_up)

    def read(self, before: str, after: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The operations and objects on both sides of a word of failure, the likeliest first."""
        before, after = _without_names(before), _without_names(after)
        places = list(self._terms(" ".join(_PLACE.findall(f"{before} {after}"))))
        earlier, later = (list(self._terms(_PLACE.sub(" ", x))) for x in (before, after))
        # "Failed to X" is more common than "X failed", and then X comes first.
        nearest = [*later, *reversed(earlier)]
        operations = [x.id for x in nearest if self._is_operation(x)]
        operations = operations or [x.id for x in reversed(places) if self._is_operation(x)]
        # A phrase such as "stack overflow" has the word of failure in it.
        whole = self._terms(_PLACE.sub(" ", before + after))
        objects = [*self._objects(whole), *self._objects(places)]
        return tuple(dict.fromkeys(operations)), tuple(dict.fromkeys(objects))

    def _is_operation(self, term: Term) -> bool:
        return self._operations.get(term.id) is term

    def _objects(self, terms: Iterable[Term]) -> list[str]:
        found = (term.id for term in terms if not self._is_operation(term))
        return sorted(found, key=self._ranks.__getitem__)

    def _terms(self, text: str) -> Iterator[Term]:
        """The longest phrase takes its words, so "shared memory" is not also "memory"."""
        words, place = words_of(text), 0
        while place < len(words):
            longest = _LONGEST_PHRASE if words[place] in self._openings else 1
            for length in range(min(longest, len(words) - place), 0, -1):
                if terms := self._meaning(*words[place : place + length]):
                    yield from terms
                    break
            place += length

    def _look_up(self, *words: str) -> list[Term] | None:
        *opening, last = words
        endings = (f"{last[:n]}*" for n in range(_LONGEST_STEM, _SHORTEST_STEM - 1, -1))
        keys = (" ".join([*opening, ending]) for ending in (last, *endings))
        return next(filter(None, map(self._meanings.get, keys)), None)
