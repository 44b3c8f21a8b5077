"""What stated facts, settings and experiments say about each cause."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from mpidoctor.detect.evidence.messages import INFERRED, inferred_versions
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import OUTPUT, Grade, Signal, logit, note, signal
from mpidoctor.knowledge import conditions, values
from mpidoctor.knowledge.changes import flaw_in, pitfalls_in
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Rule
from mpidoctor.record.case import Observation
from mpidoctor.record.diagnosis import Evidence

# The chances that a change cures a job: its cause's own remedy, any other, and the bounds.
_REMEDY_CURES, _CURES_BY_CHANCE, _SURE = 0.85, 0.1, 0.97
# A change that worked, and that cures a cause at least this often, makes it a candidate.
_TELLING_CURE, _CHANCE_OF_THE_CURED = 0.6, 0.3


def detect_rules(parsed: ParsedCase) -> Iterator[Signal]:
    """A signal for each cause of each [[rule]] that holds."""
    situation = parsed.situation
    for rule in _rules_in(situation):
        weighing = signal(Grade.SUPPORTS, "", "as-written", text=_reason(rule, situation))
        weighing = weighing._replace(group=f"rule {rule.id}", lines=_stating_lines(rule, parsed))
        for cause, factor in rule.weigh.items():
            yield weighing._replace(cause=cause, log_odds=math.log(factor))
        for cause, chance in rule.suggest.items():
            # The chance is meant with the rule's own factor in it.
            yield from _suggestion(parsed, weighing, cause, chance, rule.weigh.get(cause, 1))
        for cause in rule.rules_out:
            yield weighing._replace(grade=Grade.EXCLUDES, cause=cause, log_odds=0.0)


@lru_cache(conditions.REMEMBERED_SITUATIONS)
def _rules_in(situation: Situation) -> list[Rule]:
    return [rule for rule in situation.knowledge.rules.values() if situation.holds(rule.when)]


def detect_tried_changes(parsed: ParsedCase) -> Iterator[Signal]:
    """For --works-with and --fails-with: how much more each cause expects that than the rest."""
    for observation in parsed.case.observations:
        flaw = None if observation.works else flaw_in(observation.settings, parsed.situation)
        if flaw:
            yield note("setting-ignored", "experiment-void", change=observation.text, why=flaw.text)
            continue
        cures, otherwise = _chances_of_cure(observation, parsed.situation)
        if not cures:
            yield note("experiment-unknown", "experiment-unknown", change=observation.text)
        key = "works-with" if observation.works else "fails-with"
        for cause, chance in cures.items():
            expected, usual = (min(max(x, 1 - _SURE), _SURE) for x in (chance, otherwise))
            factor = expected / usual if observation.works else (1 - expected) / (1 - usual)
            weighing = signal(Grade.SUPPORTS, cause, key, change=observation.text)
            weighing = weighing._replace(group=f"tried {observation.text}")
            yield weighing._replace(log_odds=math.log(factor))
            if observation.works and chance >= _TELLING_CURE:
                share = _CHANCE_OF_THE_CURED * chance / sum(cures.values())
                yield from _suggestion(parsed, weighing, cause, share, factor)


def detect_proven_cures(parsed: ParsedCase) -> Iterator[Signal]:
    """Proof for each cause that a search by `fix` has shown to be real."""
    for fix in filter(None, (record.manifest.fix for record in parsed.case.records)):
        # A site's own cause may not be installed here.
        for cause in (each for each in fix.proven if each in parsed.knowledge.causes):
            proof = signal(Grade.PROOF, cause, "cure-proven", changes=tuple(fix.changes))
            yield proof._replace(is_about_failure=True)


def detect_pitfalls(parsed: ParsedCase) -> Iterator[Signal]:
    """Notes on settings that do nothing, and on versions that are only inferred."""
    for pitfall, names in pitfalls_in(parsed.situation):
        ignored = () if pitfall.works_in_part else tuple(names)
        yield note("setting-ignored", "as-written", text=pitfall.text, ignored_settings=ignored)
    stated = {name for x in parsed.messages if x.note != INFERRED for name in x.hit.facts}
    components = parsed.knowledge.components
    for name, version in inferred_versions(parsed.messages).items():
        if name in components and name not in stated and name not in parsed.known_facts:
            yield note(INFERRED, "version-inferred", title=components[name].title, version=version)


def _suggestion(
    parsed: ParsedCase, weighing: Signal, cause: str, chance: float, factor: float
) -> Iterator[Signal]:
    """A candidate that no message names, if something went wrong that is not explained."""
    roles = {message.role for message in parsed.messages}
    if "other" in roles and not any(message.causes for message in parsed.messages):
        return
    has_trouble = bool(roles & {"fault", "symptom", "hint", "warning"} or parsed.case.observations)
    if not parsed.case.records or (has_trouble and parsed.job_failed is not False):
        log_odds = logit(chance) - logit(parsed.knowledge.prior_of(cause)) - math.log(factor)
        yield weighing._replace(
            grade=Grade.FITS, cause=cause, log_odds=log_odds, group=OUTPUT, is_about_failure=True
        )


def _chances_of_cure(
    observation: Observation, situation: Situation
) -> tuple[dict[str, float], float]:
    """The chance that this change cures each cause that it is known to, and any other."""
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


def _stating_lines(rule: Rule, parsed: ParsedCase) -> tuple[Evidence, ...]:
    """The first line that states each of the facts that the rule asks for."""
    terms = [term for condition in rule.when for term in conditions.parse(condition)]
    facts, lines = parsed.situation.facts, []
    for name in dict.fromkeys(name for term in terms for name in (term.name, term.operand or "")):
        if name in facts:
            lines += [x.line for x in parsed.messages if x.hit.facts.get(name) == facts[name]][:1]
    return tuple(lines)
