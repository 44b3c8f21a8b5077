"""Where the ranks stand, for people."""

from __future__ import annotations

from mpidoctor.record.diagnosis import RankGroup
from mpidoctor.render.terminal import Screen

_GROUPS, _FRAMES, _LONGEST_LIST = 4, 4, 60
_DOING = {
    "in-mpi": "in",
    "polling": "polling with",
    "blocked": "blocked in",
    "sleeping": "asleep in",
    "running": "running",
    "stopped": "stopped",
    "ended": "ended",
    "unknown": "no stack",
}


def show_rank_groups(screen: Screen, groups: list[RankGroup], everything: bool) -> None:
    if not any(each.frames or each.call for each in groups):
        return
    screen.heading("Where the ranks stood")
    shown = groups if everything or len(groups) <= _GROUPS else [*groups[: _GROUPS - 1], groups[-1]]
    for group in shown:
        screen.paragraph(f"{_who(group, everything)}: {_doing(group)}", indent=2, label="- ")
        for frame in _frames(group, everything):
            screen.line(frame, "cyan", 6)
    if hidden := len(groups) - len(shown):
        screen.line(f"{hidden:,} more with --all", "dim", 4)


def show_places(screen: Screen, groups: list[RankGroup]) -> None:
    """A line for each of a few groups, the odd one first."""
    if not any(each.frames or each.call for each in groups):
        return
    shown = groups if len(groups) <= _GROUPS else [*groups[: _GROUPS - 1], groups[-1]]
    for group in shown:
        frame = "".join(f", at {each}" for each in _frames(group, False)[:1])
        screen.paragraph(f"{_who(group, False)}: {_doing(group)}{frame}", indent=2, label="* ")
    if hidden := len(groups) - len(shown):
        screen.line(f"and {hidden:,} more", "dim", 4)


def _who(group: RankGroup, everything: bool) -> str:
    named = f"{'rank' if group.count == 1 else 'ranks'} {group.ranks} on {group.nodes}"
    if group.ranks and (everything or group.count == 1 or len(named) <= _LONGEST_LIST):
        return named
    counted = f"{group.count:,} {'rank' if group.count == 1 else 'ranks'}"
    return f"{counted} on {group.nodes}" if len(group.nodes) <= _LONGEST_LIST else counted


def _doing(group: RankGroup) -> str:
    doing = _DOING.get(group.state, group.state)
    if group.call is None:
        return doing.removesuffix(" in")
    call = f'{group.call}("{group.file}")' if group.file else group.call
    return f"{doing} in {call}" if group.state in ("running", "stopped") else f"{doing} {call}"


def _frames(group: RankGroup, everything: bool) -> list[str]:
    """From the program's own line outwards."""
    frames = [each for each in group.frames if each != group.call]
    if everything:
        return frames
    line = (group.site or "").partition(" ")[0]
    first = next((place for place, each in enumerate(frames) if line and line in each), 0)
    return frames[first : first + _FRAMES]
