"""The `when` lists of the knowledge files. A condition is true, false or unknown (None)."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Callable, NamedTuple

from mpidoctor.knowledge import values
from mpidoctor.knowledge.schema import Knowledge

_OPERATORS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_KEYWORD = re.compile(r"(uses|seen|set) (\S+)(?: ~ (.+))?")
_COMPARISON = re.compile(r"(\w+) ?(<=|>=|==|!=|<|>) ?(\S+)")
_IN_WORDS = {
    "<": "{} before {}",
    "<=": "{} up to {}",
    "==": "{} {}",
    "!=": "{} other than {}",
    ">=": "{} {} or later",
    ">": "{} after {}",
}
_AMOUNT_IN_WORDS = {
    "<": "below",
    "<=": "at most",
    "==": "being",
    "!=": "other than",
    ">=": "at least",
    ">": "above",
}
# The jobs of a site are in few situations, so `jobs` gains by remembering what holds in each.
REMEMBERED_SITUATIONS = 1000
_OWNERS = {"srun": "slurm", "openmpi": "openmpi"}
_LAUNCHERS = {"openmpi": "Open MPI's mpirun", "hydra": "Hydra's mpiexec", "pals": "Cray PALS"}


class Term(NamedTuple):
    negated: bool
    test: str
    name: str
    operand: str | None


@cache
def parse(condition: str) -> tuple[Term, ...]:
    """The alternatives of a condition. Raises ValueError for one that is not well formed."""
    terms = []
    for alternative in condition.split(" or "):
        text = alternative.removeprefix("not ")
        negated = text != alternative
        if found := _KEYWORD.fullmatch(text):
            terms.append(Term(negated, found[1], found[2], found[3]))
        elif found := _COMPARISON.fullmatch(text):
            terms.append(Term(negated, found[2], found[1], found[3]))
        else:
            raise ValueError(f"cannot read the condition {condition!r}")
    return tuple(terms)


class Situation:
    """What is known about a job, as conditions ask for it. Equal ones judge all alike."""

    def __init__(
        self,
        knowledge: Knowledge,
        facts: Mapping[str, str],
        settings: Mapping[str, str],
        uses: Iterable[str] = (),
        seen: Iterable[str] = (),
    ) -> None:
        self.knowledge = knowledge
        self.facts = facts
        self.settings = settings
        self.seen = set(seen)
        self._judged: dict[str, bool | None] = {}
        self._at_work = _with_implied(uses, knowledge)
        versioned = (name for name in facts if name in knowledge.components)
        self.uses = self._at_work | _with_implied(versioned, knowledge)

    @cached_property
    def _identity(self) -> object:
        stated = tuple(self.facts.items()), tuple(self.settings.items())
        return id(self.knowledge), stated, frozenset(self._at_work), frozenset(self.seen)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Situation) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def with_settings(self, settings: Mapping[str, str]) -> Situation:
        return Situation(self.knowledge, self.facts, settings, self._at_work, self.seen)

    def with_uses(self, names: Iterable[str]) -> Situation:
        uses = self._at_work.union(names)
        return Situation(self.knowledge, self.facts, self.settings, uses, self.seen)

    def is_idle(self, name: str) -> bool:
        """Whether a component is only loaded, while a rival of its layer does the work."""
        components = self.knowledge.components
        layers = {components[other].layer for other in self._at_work} - {None}
        return name not in self._at_work and components[name].layer in layers

    def holds(self, conditions: Iterable[str]) -> bool | None:
        result: bool | None = True
        for each in map(self.judge, conditions):
            if each is False:
                return False
            result = result and each
        return result

    def holds_unless(self, conditions: Iterable[str], exceptions: Iterable[str]) -> bool:
        """Whether all conditions are known to be true, and no exception is."""
        return bool(self.holds(conditions)) and not any(map(self.judge, exceptions))

    def judge(self, condition: str) -> bool | None:
        if condition not in self._judged:
            self._judged[condition] = self._judge(condition)
        return self._judged[condition]

    def _judge(self, condition: str) -> bool | None:
        results = []
        for term in parse(condition):
            result = self._test(term)
            results.append(result if result is None else result != term.negated)
        return True if True in results else None if None in results else False

    def settings_named_by(self, condition: str) -> list[str]:
        """The names of the job's settings that make a condition true."""
        terms = [term for term in parse(condition) if term.test == "set" and not term.negated]
        return [name for term in terms for name in self._settings_matching(term)]

    def _settings_matching(self, term: Term) -> list[str]:
        return [
            name
            for name, value in self.settings.items()
            if name == term.name or (term.name[-1] == "*" and name.startswith(term.name[:-1]))
            if re.search(term.operand or "", value)
        ]

    def _test(self, term: Term) -> bool | None:
        if term.test == "seen":
            return term.name in self.seen
        if term.test == "uses":
            return self._is_used(term.name)
        if term.test == "set":
            return bool(self._settings_matching(term))
        kind, operand = self.knowledge.facts[term.name].kind, term.operand or ""
        left = self.facts.get(term.name)
        is_fact = operand in self.knowledge.facts and kind != "text"
        right = self.facts.get(operand) if is_fact else values.normalise(kind, operand)
        if left is None or right is None:
            absent = term.name in self.knowledge.components and self._is_used(term.name) is False
            return False if absent else self._by_bounds(term)
        return _OPERATORS[term.test](values.compare(kind, left, right), 0)

    def _by_bounds(self, term: Term) -> bool | None:
        """What a component in use tells of a version, as the openib BTL does of Open MPI's."""
        if term.test not in ("<", ">=") or term.operand in self.knowledge.facts:
            return None
        stated = (bound for name in self.uses for bound in self.knowledge.components[name].bounds)
        for bound in (parse(each)[0] for each in stated):
            if bound.name == term.name and bound.test in ("<", ">="):
                asked, known = (_release(each.operand) for each in (term, bound))
                if asked >= known if bound.test == "<" else asked <= known:
                    return term.test == bound.test
        return None

    def _is_used(self, name: str) -> bool | None:
        if name in self.uses:
            return True
        components = self.knowledge.components
        wanted = components[name]
        if any(self._is_used(base) is False for base in wanted.implies):
            return False
        rivals = {used for used in self.uses if components[used].layer == wanted.layer}
        return False if wanted.layer and rivals - set(wanted.implies) else None


def _release(version: str | None) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version or "")]


def _with_implied(names: Iterable[str], knowledge: Knowledge) -> set[str]:
    found: set[str] = set()
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += knowledge.components[name].implies
    return found


def describe(conditions: Iterable[str], knowledge: Knowledge) -> str:
    """Conditions in words that follow "with", such as "UCX 1.16 or later"."""
    parsed = [parse(condition) for condition in conditions]
    single = [terms[0] for terms in parsed if len(terms) == 1]
    excepted = [term for term in single if term.test == "uses" and term.negated]
    # "UCX" says nothing beside "UCX 1.16 or later", nor "Slurm" beside srun.
    said = {term.name for term in single if term.test in _OPERATORS}
    said |= {own for name, own in _OWNERS.items() if Term(False, "==", "launcher", name) in single}
    needless = excepted + [term for term in single if term.test == "uses" and term.name in said]
    parts = [
        " or ".join(_describe_term(term, knowledge) for term in terms)
        for terms in parsed
        if len(terms) > 1 or terms[0] not in needless
    ]
    scope = _listed(parts)
    if excepted:
        others = _listed([knowledge.components[term.name].title for term in excepted])
        return f"{scope or 'any stack'}, except {others}"
    return scope


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _describe_term(term: Term, knowledge: Knowledge) -> str:
    component = knowledge.components.get(term.name)
    title = component.title if component else term.name
    if term.test == "uses":
        return f"anything but {title}" if term.negated else title
    if term.test == "seen":
        return f"{'no' if term.negated else 'the'} message {term.name}"
    if term.test == "set":
        if term.operand:
            return f"{'another' if term.negated else 'a certain'} value of {term.name}"
        return f"{term.name} {'unset' if term.negated else 'set'}"
    opposite = {"<": ">=", "<=": ">", "==": "!=", "!=": "==", ">=": "<", ">": "<="}
    test = opposite[term.test] if term.negated else term.test
    fact, operand = knowledge.facts[term.name], term.operand or ""
    if term.name == "launcher":
        name = _LAUNCHERS.get(operand, operand)
        return name if test == "==" else f"a launcher other than {name}"
    if fact.kind == "version":
        return _IN_WORDS[test].format(title, operand)
    return f"{fact.meaning} {_AMOUNT_IN_WORDS[test]} {operand}"
