"""Which of a rank's own limits it had reached when the job failed."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.diagnose.watched import resources
from mpidoctor.diagnose.watched.lives import Life
from mpidoctor.diagnose.watched.resources import RESOURCES, Resource
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import NodeReport

_MIB = 1 << 20
# With less than the first left, the next ordinary request fails. With less than the second, one
# that the output complains of may have: pools and thread stacks come in tens of megabytes, and a
# dying process gives some back.
_MARGINS = {
    resources.MAPPINGS: (8, 500),
    resources.ADDRESS_SPACE: (2 * _MIB, 128 * _MIB),
    resources.DATA: (2 * _MIB, 128 * _MIB),
    resources.PINNED: (0, 40 * _MIB),
    resources.LOCKED: (0, 0),
    resources.DESCRIPTORS: (1, 48),
}
_SEVERITY: list[Result] = ["clear", "suspect", "tight", "risk", "fault"]


def check_exhaustion(
    lives: list[Life], node: NodeReport | None, refused_bytes: int | None
) -> Iterator[Measurement]:
    """For each cause, the gravest statement about any rank of the node."""
    by_cause: dict[str, list[tuple[int, float, Measurement]]] = {}
    unread = set()
    for life in lives:
        for resource in RESOURCES:
            limit, reading = resource.limit(life, node), life.last(resource.field)
            if limit is None or (reading is None and limit != math.inf):
                unread.add(resource.cause)
            elif reading or resource is not resources.LOCKED:
                used = resource.scaled(reading or 0)
                found = _judge(life, resource, used, limit, refused_bytes)
                if found.result == "suspect" and resource is resources.PINNED and _cannot_pin(node):
                    unread.add(resource.cause)
                    continue
                entry = (_SEVERITY.index(found.result), used / (limit or 1), found)
                by_cause.setdefault(resource.cause, []).append(entry)
    for cause, entries in by_cause.items():
        gravest = max(entries, key=lambda entry: entry[:2])[2]
        if gravest.result != "clear" or cause not in unread:
            yield gravest


def _cannot_pin(node: NodeReport | None) -> bool:
    return bool(node and node.rdma and not node.rdma.devices)


def _judge(
    life: Life, resource: Resource, used: float, limit: float, refused_bytes: int | None
) -> Measurement:
    spent, near = _MARGINS[resource]
    room, request = limit - used, refused_bytes if resource.is_size else 1
    is_at_limit = used > 0 and room <= spent
    result: Result = "clear"
    if is_at_limit and (life.has_failed or not life.is_exact):
        result = "fault" if life.is_exact else "risk"
    elif room <= max(near, request or 0):
        result = "tight" if life.is_exact or limit <= (request or 0) else "suspect"
    elif limit != math.inf and (request is None or not life.is_exact):
        # One large request can be refused with much room left, and a sample can be stale.
        result = "suspect"
    when = "when it died" if life.has_failed else "at its end"
    text = f"{life.who} held {resource.share(used, limit)}"
    text = f"{text[0].upper()}{text[1:]} {when if life.is_exact else 'when last sampled'}"
    if result == "tight" and resource.is_size and request and request >= room:
        text += f", and {format_size(request)} more were refused"
    return Measurement(
        result,
        resource.cause,
        f"{text}.",
        limit=resource.limit_name,
        limit_value=life.process.limits.get(resource.limit_name),
        details=_what_filled_it(life, resource) if result in ("fault", "tight") else (),
        explains_failure=True,
    )


def _what_filled_it(life: Life, resource: Resource) -> tuple[str, ...]:
    if life.exit is None or resource.cause == "memlock-limit":
        return ()
    if resource is resources.DESCRIPTORS:
        parts = [f"{count:,} {kind}" for kind, count in life.exit.descriptor_kinds.items()]
    else:
        groups = life.exit.mapping_groups
        if resource is resources.DATA:
            groups = [group for group in groups if group.kind == "anonymous"]
        by_count = resource is resources.MAPPINGS
        groups = sorted(groups, key=lambda group: -(group.count if by_count else group.size_bytes))
        parts = [
            f"{group.count:,} {group.kind} {group.file}".rstrip()
            + f" ({format_size(group.size_bytes)})"
            for group in groups
        ]
    what = "descriptors" if resource is resources.DESCRIPTORS else "mappings"
    return (f"Its largest groups of {what}: {', '.join(parts[:3])}.",) if parts else ()
