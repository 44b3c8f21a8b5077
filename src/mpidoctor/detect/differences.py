"""What differs between a run that worked and one that failed."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.detect.evidence.traits import format_limit, traits_of
from mpidoctor.detect.evidence.transport import transport_of
from mpidoctor.detect.signal import Grade, Signal, signal
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.settings import is_noise
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Difference

# In the order in which they tell something, when nothing else decides. Use is an effect.
_LIMIT, _VERSION, _LIBRARY, _SETTING, _MODULE, _SYSTEM, _JOB, _USE = range(8)
_LIBRARY_NAME = re.compile(r"(?:-[\d.]+)?\.so\b.*")
_USE_FIELDS = {"resident_kib": "resident memory", "pinned_kib": "pinned memory"}
_NOTABLE_RATIO, _NOTABLE_KIB = 1.5, 32 << 10
_MAX_VALUES = 4
# What differs from a run that worked is this many times more likely to be at fault.
_FACTOR = 3


class Trait(NamedTuple):
    kind: int
    value: str


class Differing(NamedTuple):
    kind: int
    difference: Difference
    causes: tuple[str, ...]


def detect_differences(parsed: ParsedCase) -> Iterator[Signal]:
    """For each cause, the first difference that bears on it."""
    first = {cause: x.difference for x in reversed(_differences(parsed)) for cause in x.causes}
    for cause, each in first.items():
        good, bad = each.good or "not set", each.bad or "not set"
        found = signal(Grade.SUPPORTS, cause, "differs", what=each.what, good=good, bad=bad)
        yield found._replace(group="good run", log_odds=math.log(_FACTOR))


def most_telling_first(parsed: ParsedCase, causes: list[str]) -> list[Difference]:
    """The differences, in the order of the causes that they bear on."""

    def place(each: Differing) -> int:
        return min((causes.index(c) for c in each.causes if c in causes), default=len(causes))

    return [each.difference for each in sorted(_differences(parsed), key=place)]


def _differences(bad: ParsedCase) -> list[Differing]:
    good = bad.good_run
    if good is None:
        return []
    before, after = _traits(good.case, good.situation), _traits(bad.case, bad.situation)
    found = []
    for name, trait in {**after, **before}.items():
        old, new = before.get(name), after.get(name)
        # A job that died early has loaded less, and a log states only what it happens to.
        is_telling = trait.kind in (_SETTING, _MODULE) and good.case.reports and bad.case.reports
        if old != new and ((old and new) or is_telling):
            difference = Difference(name, old.value if old else None, new.value if new else None)
            causes = _causes(name, trait.kind, bad.knowledge)
            found.append(Differing(trait.kind, difference, causes))
    return sorted([*found, *_use(good.case, bad.case)], key=lambda each: each.kind)


def _causes(name: str, kind: int, knowledge: Knowledge) -> tuple[str, ...]:
    return tuple(
        cause.id
        for cause in knowledge.causes.values()
        if name in cause.depends_on
        or (kind == _SETTING and any(name in remedy.set for remedy in cause.remedy))
        or (kind in (_VERSION, _LIBRARY, _MODULE) and cause.kind == "software")
    )


def _traits(case: Case, situation: Situation) -> dict[str, Trait]:
    seen: dict[str, tuple[int, set[str]]] = {}
    for name, kind, value in _all_traits(case, situation):
        seen.setdefault(name, (kind, set()))[1].add(value)
    return {
        name: Trait(kind, " and ".join(sorted(values)[:_MAX_VALUES]))
        for name, (kind, values) in seen.items()
    }


def _all_traits(case: Case, situation: Situation) -> Iterator[tuple[str, int, str]]:
    for name, value in situation.facts.items():
        kind = situation.knowledge.facts[name].kind
        if kind == "version":
            yield name, _SYSTEM if name == "mofed" else _VERSION, value
        elif name in ("ranks", "nodes", "launcher"):
            yield name, _JOB, value
    for name, value in situation.settings.items():
        if not is_noise(name):
            yield name, _SETTING, value
    for record in case.records:
        ranks = [rank for watch in record.watches for rank in rank_processes(watch)]
        for node in record.reports:
            # A rank's own limits count for more than those that it was started with.
            yield from (
                each for each in node_traits(node) if not (ranks and each[0] in node.limits)
            )
        for name, limit in (item for rank in ranks for item in rank.process.limits.items()):
            yield name, _LIMIT, format_limit(name, limit.soft)
        if ranks and not any(rank.has_failed for rank in ranks):
            yield "transport", _JOB, transport_of(record.watches) or "unknown"


def node_traits(node: NodeReport) -> Iterator[tuple[str, int, str]]:
    for name, value in traits_of(node).items():
        if name in node.limits or name in node.sysctl:
            yield name, _LIMIT, value
        elif name in ("kernel", "system", "container", "memory", "rdma", "gpus"):
            yield name, _SYSTEM, value
    yield "cpus", _SYSTEM, str(node.cpus)
    if node.shared_memory and node.shared_memory.size_bytes:
        yield "/dev/shm", _LIMIT, format_size(node.shared_memory.size_bytes)
    for resource, show in ("memory", format_size), ("pids", str):
        limits = [each.limit for each in node.cgroups if each.resource == resource]
        yield f"cgroup {resource}", _LIMIT, show(min(limits)) if limits else "unlimited"
    for device in node.rdma.devices if node.rdma else []:
        yield "driver", _SYSTEM, f"{device.driver} with firmware {device.firmware}"
    for module in filter(None, node.environment.get("LOADEDMODULES", "").split(":")):
        yield f"module {module.partition('/')[0]}", _MODULE, module
    resolved = node.stack.libraries.values() if node.stack else []
    for path in node.mapped_libraries or resolved:
        yield f"library {_LIBRARY_NAME.sub('', os.path.basename(path))}", _LIBRARY, path


def _use(good: Case, bad: Case) -> Iterator[Differing]:
    for field, words in _USE_FIELDS.items():
        before, after = _peaks(good, field), _peaks(bad, field)
        pairs = [(after[rank] - before[rank], rank) for rank in before.keys() & after.keys()]
        rise, rank = max(pairs, default=(0, 0))
        if rise >= _NOTABLE_KIB and after[rank] >= _NOTABLE_RATIO * before[rank]:
            sizes = (format_size(peaks[rank] * 1024) for peaks in (before, after))
            yield Differing(_USE, Difference(f"peak {words} of rank {rank}", *sizes), ())


def _peaks(case: Case, field: str) -> dict[int, int]:
    watches = (watch for record in case.records for watch in record.watches)
    ranks = (rank for watch in watches for rank in rank_processes(watch))
    return {rank.process.rank or 0: rank.peak(field) or 0 for rank in ranks}
