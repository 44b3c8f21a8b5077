"""What it takes for a change of settings to have its effect in one job."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from mpidoctor.knowledge.conditions import REMEMBERED_SITUATIONS, Situation
from mpidoctor.knowledge.schema import Pitfall
from mpidoctor.knowledge.settings import merged_settings


def changes_for(wanted: Mapping[str, str], situation: Situation) -> dict[str, str]:
    """Return the settings with their companions, less those that the job has already."""
    settings = dict(wanted)
    for companion in situation.knowledge.companions.values():
        value = wanted.get(companion.setting)
        if value is None or not re.search(companion.value, value):
            continue
        if situation.holds_unless(companion.when, companion.unless):
            for name, template in companion.set.items():
                settings.setdefault(name, template.replace("{value}", value))
    return merged_settings(settings, situation.settings)


def pitfalls_in(situation: Situation) -> Iterator[tuple[Pitfall, list[str]]]:
    """Yield each pitfall that the job is in, with the settings that it is about."""
    settings = situation.settings
    for pitfall in _pitfalls_that_hold(situation):
        names = [x for first in pitfall.when[:1] for x in situation.settings_named_by(first)]
        winner = settings.get(pitfall.overridden_by or "")
        if winner is None or any(settings[name] != winner for name in names):
            yield pitfall, names


@lru_cache(REMEMBERED_SITUATIONS)
def _pitfalls_that_hold(situation: Situation) -> list[Pitfall]:
    pitfalls = situation.knowledge.pitfalls.values()
    return [each for each in pitfalls if situation.holds_unless(each.when, each.unless)]


def flaw_in(change: Mapping[str, str], situation: Situation) -> Pitfall | None:
    """Return the pitfall that keeps all of a change from being tested by this job, if any."""
    changed = situation.with_settings({**situation.settings, **change})
    flaws = {name: pitfall for pitfall, names in pitfalls_in(changed) for name in names}
    # What only repeats the job's own command is no part of the change.
    new = [name for name, value in change.items() if situation.settings.get(name) != value]
    flawed = [flaws[name] for name in new if name in flaws and not flaws[name].works_in_part]
    is_void = any(each.stops_job for each in flawed) or len(flawed) == len(new)
    return flawed[0] if flawed and is_void else None
