"""Changes to the options by which a launcher counts slots and binds ranks."""

from __future__ import annotations

import re

from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.options import Option, Segment, read_options
from mpidoctor.record.nodesets import short_name
from mpidoctor.record.start import LineEdit, NodeSlots

# By family, the options that bind ranks, and what turns binding off.
_BINDING = {
    "openmpi": (
        "bind-to bindto bind-to-core bind-to-socket cpu-set cpu-list cpus-per-proc cpus-per-rank",
        ["--bind-to", "none"],
    ),
    "hydra": ("bind-to binding map-by membind", ["-bind-to", "none"]),
    "srun": ("cpu-bind cpu_bind mem-bind mem_bind", ["--cpu-bind=none"]),
}
# A modifier of --map-by that binds: cores for each rank, or a list of them.
_CORES_IN_MAPPING = re.compile(r"(?i)[:,]pe(?:-list)?=[\d,-]*\d")


def options_of(line: LaunchLine) -> list[Option]:
    return [option for each in line.segments for option in each.options if option.words]


def edited(line: LaunchLine, edit: LineEdit) -> LaunchLine:
    first, *others = (
        Segment([x for x in each.options if x.words not in edit.drop], each.program)
        for each in line.segments
    )
    added = [x for words in edit.add for x in read_options(words, line.launcher, True)[0]]
    return line._replace(segments=[first.with_options(added), *others])


def without_options(line: LaunchLine, names: list[str]) -> LineEdit:
    return LineEdit(drop=[each.words for each in options_of(line) if each.name in names])


def unbinding(line: LaunchLine) -> LineEdit | None:
    if line.family.name not in _BINDING:
        return None
    names, off = _BINDING[line.family.name]
    drop, add = without_options(line, names.split()).drop, [off]
    for option in options_of(line):
        if option.name in ("map-by", "mapby") and _CORES_IN_MAPPING.search(option.values[0]):
            drop.append(option.words)
            add.append(["--map-by", _CORES_IN_MAPPING.sub("", option.values[0])])
    return LineEdit(drop, add)


def more_slots(line: LaunchLine, nodes: list[NodeSlots]) -> LineEdit | None:
    """Open MPI's host list with enough slots, if it states none and the nodes have the cores."""
    listed, hosts = line.option_value("host") or "", line.hosts
    cores = {short_name(each.node): each.cores for each in nodes}
    if not (line.ranks and hosts and listed) or re.search("[:@]", listed):
        return None
    each_node = -(-line.ranks // len(hosts))
    if line.option_value("hostfile") or any(cores.get(short_name(x), 0) < each_node for x in hosts):
        return None
    stated = ",".join(f"{host}:{each_node}" for host in hosts)
    return LineEdit(without_options(line, ["host"]).drop, [["--host", stated]])
