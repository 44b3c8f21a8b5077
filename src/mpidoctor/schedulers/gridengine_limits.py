"""The limits of a Grid Engine job, from its request, the cluster's defaults and its queue."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping

from mpidoctor.probe.resources import ADDRESS_SPACE, DATA_SIZE, STACK_SIZE
from mpidoctor.record.allocation import Allocation, MemoryOption
from mpidoctor.schedulers.accounts import seconds_of, size_of
from mpidoctor.schedulers.tools import tool_output

_RESIDENT = ("m_mem_free", "h_rss", "mem_free")
# Before 8.1, h_vmem lowers the limits on data and on the stack too.
_RLIMITS = {
    "s_vmem": [ADDRESS_SPACE.name],
    "h_vmem": [ADDRESS_SPACE.name, DATA_SIZE.name],
    "s_data": [DATA_SIZE.name],
    "h_data": [DATA_SIZE.name],
    "s_stack": [STACK_SIZE.name],
    "h_stack": [STACK_SIZE.name],
}
_NAME = r"\w[\w.-]*"


def requests_in(text: str) -> dict[str, str]:
    """Return the resources of a list such as h_rt=100,h_vmem=2G."""
    return dict(re.findall(r"(\w+)=([^,\s]+)", text))


def queue_limits(queue: str, host: str) -> dict[str, str]:
    """Return a queue's settings on a host. One that a host group may override is left out."""
    text = tool_output(["qconf", "-sq", queue], 5) if re.fullmatch(_NAME, queue) else None
    limits = {}
    for name, value in re.findall(r"^([hs]_\w+) +(.*)", re.sub(r"\\\n\s*", "", text or ""), re.M):
        others = {k.partition(".")[0]: v for k, v in re.findall(r"\[([^=\]]+)=([^\]]*)\]", value)}
        if own := others.get(host.partition(".")[0]):
            limits[name] = own
        elif not any(each.startswith("@") for each in others):
            limits[name] = value.partition(",")[0].strip()
    return limits


def consumables() -> tuple[dict[str, str], list[str]]:
    """Return the defaults of consumable resources, and those that count once, not for each slot."""
    rows = [line.split() for line in (tool_output(["qconf", "-sc"], 5) or "").splitlines()]
    rows = [row for row in rows if len(row) > 6 and row[5] in ("YES", "JOB", "HOST")]
    defaults = {row[0]: row[6] for row in rows if size_of(row[6])}
    return defaults, [row[0] for row in rows if row[5] != "YES"]


def slots_per_node(environment: str | None, slots: int) -> int | None:
    """Return how many of a job's slots were on one node, if its parallel environment tells."""
    if slots == 1 or not environment or not re.fullmatch(_NAME, environment):
        return slots
    text = tool_output(["qconf", "-sp", environment], 5) or ""
    rule = next(iter(re.findall(r"^allocation_rule +(\S+)", text, re.M)), "")
    return slots if rule == "$pe_slots" else min(int(rule), slots) if rule.isdecimal() else None


def time_limit(limits: Mapping[str, str]) -> tuple[str, float] | None:
    """Return the name and the seconds of the limit on wall time that comes first."""
    found = [
        (name, seconds) for name in ("h_rt", "s_rt") if (seconds := seconds_of(limits.get(name)))
    ]
    return min(found, key=lambda pair: pair[1], default=None)


def allocation_of(
    limits: Mapping[str, str], slots: int | None, for_job: Collection[str], environment: str | None
) -> Allocation:
    """`slots` are those on one node, and `for_job` names the limits that they do not multiply."""
    options = [
        MemoryOption(
            name=name,
            form=f"-l {name}=SIZE",
            bytes=size,
            units=1 if name in for_job else slots,
            is_per_slot=name not in for_job,
            is_resident=name in _RESIDENT,
            limits=_RLIMITS.get(name, []),
        )
        for name in (*_RESIDENT, *_RLIMITS)
        if (size := _bytes(limits.get(name, "")))
    ]
    # A soft limit that is no lower than the hard one is only that one's shadow.
    hard = {each.name[2:]: each.bytes for each in options if each.name.startswith("h_")}
    options = [
        x
        for x in options
        if not x.name.startswith("s_") or x.bytes < hard.get(x.name[2:], math.inf)
    ]
    return Allocation(
        "sge", options, environment if re.fullmatch(_NAME, environment or "") else None
    )


def _bytes(text: str) -> int | None:
    """Here a small letter is a power of 1000."""
    if found := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([kmgt])", text):
        return int(float(found[1]) * 1000 ** " kmgt".index(found[2]))
    return size_of(text)
