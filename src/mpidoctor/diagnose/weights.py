"""How stated facts and the user's experiments change the odds of each cause."""

from __future__ import annotations

from collections import defaultdict

from mpidoctor.diagnose.messages import Message, lines_of
from mpidoctor.knowledge import conditions, values
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Rule
from mpidoctor.record.case import Observation
from mpidoctor.record.diagnosis import Evidence, Note

# The odds of "something else", which no entry names.
OTHER = ""
_REMEDY_CURES = 0.85
_CURES_BY_CHANCE = 0.1
_SURE = 0.97
_GOOD_SUGGESTION = 0.6


class Weights:
    def __init__(self) -> None:
        self.factors: dict[str, float] = defaultdict(lambda: 1.0)
        self.suggested: dict[str, tuple[float, str]] = {}
        self.ruled_out: dict[str, str] = {}
        self.evidence: dict[str, list[Evidence]] = defaultdict(list)
        self.notes: list[Note] = []

    def apply_rules(self, situation: Situation, messages: list[Message]) -> None:
        for rule in situation.knowledge.rules.values():
            if not situation.holds(rule.when):
                continue
            why = _reason(rule, situation)
            shown = [Evidence(why), *_stating_lines(rule, situation, messages)]
            for cause, factor in rule.weigh.items():
                self.factors[cause] *= factor
            for cause, chance in rule.suggest.items():
                self.suggest(cause, chance, why)
            for cause in {**rule.weigh, **rule.suggest}:
                self.evidence[cause] += shown
            for cause in rule.rules_out:
                self.ruled_out.setdefault(cause, why)

    def suggest(self, cause: str, chance: float, why: str) -> None:
        self.suggested[cause] = max(self.suggested.get(cause, (0.0, "")), (chance, why))

    def apply_observation(self, observation: Observation, situation: Situation) -> None:
        cures, otherwise = _chances_of_cure(observation, situation)
        if not cures:
            text = f"Nothing is known about '{observation.text}', so it did not change the ranking."
            self.notes.append(Note("experiment-unknown", text))
            return
        told = f"The job {'works' if observation.works else 'still fails'} with {observation.text}."
        for cause in (*situation.knowledge.causes, OTHER):
            chance = min(max(cures.get(cause, otherwise), 1 - _SURE), _SURE)
            self.factors[cause] *= chance if observation.works else 1 - chance
            if cause in cures:
                self.evidence[cause].append(Evidence(told))
        if observation.works:
            for cause, chance in cures.items():
                if chance >= _GOOD_SUGGESTION:
                    self.suggest(cause, 0.3 * chance / sum(cures.values()), told)

    def reweigh(self, chances: dict[str, float], support: dict[str, float]) -> dict[str, float]:
        """Bayes' rule over one message's causes, with room left for something else."""
        odds = {
            cause: chance * self.factors[cause] * support.get(cause, 1.0)
            for cause, chance in chances.items()
            if cause not in self.ruled_out
        }
        total = sum(odds.values()) + max(1 - sum(chances.values()), 0.02) * self.factors[OTHER]
        return {cause: value / total for cause, value in odds.items()}


def _chances_of_cure(
    observation: Observation, situation: Situation
) -> tuple[dict[str, float], float]:
    changed = situation.with_settings(observation.settings)
    knowledge = situation.knowledge
    known = [entry for entry in knowledge.experiments.values() if changed.holds(entry.when)]
    cures: dict[str, float] = {}
    for experiment in known:
        for cause, chance in experiment.cures.items():
            cures[cause] = max(cures.get(cause, 0), chance)
    for entry in knowledge.causes.values():
        for remedy in entry.remedy:
            if remedy.set and remedy.set.items() <= observation.settings.items():
                cures.setdefault(entry.id, _REMEDY_CURES)
    return cures, max((experiment.otherwise for experiment in known), default=_CURES_BY_CHANCE)


def _reason(rule: Rule, situation: Situation) -> str:
    shown: dict[str, str] = defaultdict(lambda: "unknown")
    for name, value in situation.facts.items():
        shown[name] = values.display(situation.knowledge.facts[name].kind, value)
    return rule.why.format_map(shown)


def _stating_lines(rule: Rule, situation: Situation, messages: list[Message]) -> list[Evidence]:
    terms = [term for condition in rule.when for term in conditions.parse(condition)]
    names = dict.fromkeys(name for term in terms for name in (term.name, term.operand or ""))
    lines = []
    for name in filter(situation.facts.__contains__, names):
        lines += lines_of(m for m in messages if m.hit.facts.get(name) == situation.facts[name])[:1]
    return lines
