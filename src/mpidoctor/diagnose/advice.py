"""The remedies that fit a job's stack and versions, spelled for its launcher."""

from __future__ import annotations

from msgspec.structs import replace

from mpidoctor.knowledge import conditions, schema
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.settings import merged_settings
from mpidoctor.launchers.families import spell
from mpidoctor.record.case import Observation
from mpidoctor.record.diagnosis import Remedy


def remedies(
    cause: schema.Cause, situation: Situation, observations: list[Observation]
) -> list[Remedy]:
    """Those for components known to be in use come first, and the rest say what they are for."""
    useless = [observation.settings for observation in observations if not observation.works]
    fitting = []
    for remedy in cause.remedy:
        settings = merged_settings(remedy.set, situation.settings)
        is_tried = any(remedy.set.items() <= tried.items() for tried in useless)
        if situation.holds(remedy.when) is False or (remedy.set and (is_tried or not settings)):
            continue
        unknown = [condition for condition in remedy.when if not situation.judge(condition)]
        scope = conditions.describe(unknown, situation.knowledge)
        advice = as_advice(remedy, settings, scope, launcher_of(situation))
        is_unseen = any(condition.startswith("uses ") for condition in unknown)
        place = (is_unseen, any(_is_for_idle(condition, situation) for condition in remedy.when))
        fitting.append((place, replace(advice, needs_unseen_component=is_unseen)))
    return [advice for _, advice in sorted(fitting, key=lambda pair: pair[0])]


def _is_for_idle(condition: str, situation: Situation) -> bool:
    terms = conditions.parse(condition)
    return all(x.test == "uses" and not x.negated and situation.is_idle(x.name) for x in terms)


def as_advice(
    remedy: schema.Remedy, settings: dict[str, str], scope: str, launcher: str | None
) -> Remedy:
    command = "\n".join(filter(None, [spell(settings, launcher), remedy.command]))
    return Remedy(
        remedy.text,
        remedy.who,
        remedy.cost,
        command or None,
        scope or None,
        settings,
        remedy.leaves_fast_network,
    )


def launcher_of(situation: Situation) -> str | None:
    if "launcher" in situation.facts:
        return situation.facts["launcher"]
    if "hydra" in situation.uses:
        return "hydra"
    return "openmpi" if "openmpi" in situation.uses and "slurm" not in situation.uses else None
