"""What differs between a run that worked and one that failed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from mpidoctor.diagnose.checks.traits import format_limit, traits_of
from mpidoctor.diagnose.judge import Judgement, situation_of
from mpidoctor.diagnose.watched.lives import lives_of
from mpidoctor.diagnose.watched.transport import transport_of
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.settings import is_noise
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis, Difference

# In the order in which they tell something, when nothing else decides. Use is an effect.
_LIMIT, _VERSION, _LIBRARY, _SETTING, _MODULE, _SYSTEM, _JOB, _USE = range(8)
_SOFTWARE = ("library-mismatch", "component-conflict", "pmi-mismatch")
_BEARS_ON = {
    "memlock": ("memlock-limit",),
    "address_space": ("address-space-limit",),
    "data_size": ("address-space-limit",),
    "stack_size": ("address-space-limit",),
    "open_files": ("open-files-limit",),
    "processes": ("process-limit",),
    "vm.max_map_count": ("map-count-limit",),
    "vm.overcommit_memory": ("overcommit-limit",),
    "kernel.shmmni": ("sysv-shm-limit",),
    "kernel.yama.ptrace_scope": ("cma-denied",),
    "/dev/shm": ("shm-space",),
    "cgroup memory": ("out-of-memory",),
    "cgroup pids": ("process-limit",),
    "memory": ("out-of-memory",),
    "kernel": ("privileged-qkey", "driver-mismatch"),
    "mofed": ("privileged-qkey", "driver-mismatch"),
    "driver": ("driver-mismatch",),
    "rdma": ("device-unavailable", "wrong-provider"),
    "transport": ("wrong-provider",),
    "ranks": ("queue-pair-memory", "adapter-limit", "out-of-memory"),
}
_LIBRARY_NAME = re.compile(r"(?:-[\d.]+)?\.so\b.*")
_USE_FIELDS = {"resident_kib": "resident memory", "pinned_kib": "pinned memory"}
_NOTABLE_RATIO, _NOTABLE_KIB = 1.5, 32 << 10
_MAX_VALUES = 4


class Trait(NamedTuple):
    kind: int
    value: str


class Found(NamedTuple):
    kind: int
    difference: Difference
    causes: tuple[str, ...]


def judge_against(bad: Case, good: Case, knowledge: Knowledge) -> Diagnosis:
    """What differs from a run that worked is more likely to be at fault."""
    judgement = Judgement(bad, knowledge)
    found = find_differences(good, situation_of(good, knowledge), bad, judgement.situation)
    for cause in {cause for each in found for cause in each.causes}:
        first = next(each.difference for each in found if cause in each.causes)
        judgement.favour(
            cause, f"{first.what} was {first.good} in the good run, and is {first.bad}."
        )
    diagnosis = judgement.diagnosis()
    ranked = most_telling_first(found, [finding.cause for finding in diagnosis.findings])
    return msgspec.structs.replace(diagnosis, differences=ranked)


def find_differences(good: Case, good_is: Situation, bad: Case, bad_is: Situation) -> list[Found]:
    before, after = _traits(good, good_is), _traits(bad, bad_is)
    both_measured = all(any(record.reports for record in case.records) for case in (good, bad))
    found = []
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        kind = (old or new or Trait(_USE, "")).kind
        # A job that died early has loaded less, and a log states only what it happens to.
        if (old and new) or (kind in (_SETTING, _MODULE) and both_measured):
            values = (old.value if old else None, new.value if new else None)
            if values[0] != values[1]:
                found.append(Found(kind, Difference(name, *values), _causes(name, kind, bad_is)))
    return sorted([*found, *_use(good, bad)], key=lambda each: each.kind)


def most_telling_first(found: list[Found], causes: list[str]) -> list[Difference]:
    def place(each: Found) -> int:
        return min((causes.index(c) for c in each.causes if c in causes), default=len(causes))

    return [each.difference for each in sorted(found, key=place)]


def _causes(name: str, kind: int, situation: Situation) -> tuple[str, ...]:
    if name in _BEARS_ON:
        return _BEARS_ON[name]
    if kind == _SETTING:
        causes = situation.knowledge.causes.values()
        return tuple(each.id for each in causes if any(name in cure.set for cure in each.remedy))
    return _SOFTWARE if kind in (_VERSION, _LIBRARY, _MODULE) else ()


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
            yield name, _SYSTEM if name in _BEARS_ON else _VERSION, value
        elif name in ("ranks", "nodes", "launcher"):
            yield name, _JOB, value
    for name, value in situation.settings.items():
        if not is_noise(name):
            yield name, _SETTING, value
    for record in case.records:
        lives = [life for watch in record.watches for life in lives_of(watch)]
        for node in record.reports:
            # A rank's own limits count for more than those that it was started with.
            yield from (
                each for each in _node_traits(node) if not (lives and each[0] in node.limits)
            )
        for name, limit in (item for life in lives for item in life.process.limits.items()):
            yield name, _LIMIT, format_limit(name, limit.soft)
        if lives and not any(life.has_failed for life in lives):
            yield "transport", _JOB, transport_of(record.watches) or "unknown"


def _node_traits(node: NodeReport) -> Iterator[tuple[str, int, str]]:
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


def _use(good: Case, bad: Case) -> Iterator[Found]:
    for field, words in _USE_FIELDS.items():
        before, after = _peaks(good, field), _peaks(bad, field)
        pairs = [(after[rank] - before[rank], rank) for rank in before.keys() & after.keys()]
        rise, rank = max(pairs, default=(0, 0))
        if rise >= _NOTABLE_KIB and after[rank] >= _NOTABLE_RATIO * before[rank]:
            sizes = (format_size(peaks[rank] * 1024) for peaks in (before, after))
            yield Found(_USE, Difference(f"peak {words} of rank {rank}", *sizes), ())


def _peaks(case: Case, field: str) -> dict[int, int]:
    watches = (watch for record in case.records for watch in record.watches)
    lives = (life for watch in watches for life in lives_of(watch))
    return {life.process.rank or 0: life.peak(field) or 0 for life in lives}
