"""The ranks' stacks merged into a tree from the outermost frame, as the lines that show it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.knowledge.values import counted
from mpidoctor.record.diagnosis import RankGroup

_MOST_GROUPS = 200
_LONGEST_RANKS, _LONGEST_FRAME = 60, 200
# Of a long stretch without a fork, as in a recursion.
_OUTER_FRAMES, _INNER_FRAMES = 4, 8
_MAIL_GROUPS, _MAIL_FRAMES = 8, 3


class Branch(NamedTuple):
    """Frames that some groups share, outermost first, down to where they part or end."""

    frames: list[str]
    groups: list[RankGroup]
    branches: list[Branch]
    # The odd group is among its groups.
    is_odd: bool

    @property
    def processes(self) -> int:
        return sum(group.count for group in self.groups)

    @property
    def who(self) -> str:
        ranks = _merged_ranks(self.groups)
        if not all(group.ranks for group in self.groups):
            return "1 process" if self.processes == 1 else f"{self.processes:,} processes"
        if len(ranks) > _LONGEST_RANKS:
            ranks = f"{ranks[:_LONGEST_RANKS].rpartition(',')[0]},..."
        return f"rank {ranks}" if self.processes == 1 else f"{self.processes:,} ranks: {ranks}"


class StackTree(NamedTuple):
    branches: list[Branch]
    # A sentence on the groups beyond those shown, if any.
    rest: str


def stack_tree(groups: list[RankGroup], most: int = _MOST_GROUPS) -> StackTree:
    """The first group is the odd one, unless none is larger. Branches keep the groups' order."""
    odd = groups[0] if any(each.count > groups[0].count for each in groups) else None
    # Where not all fit, the first and the largest do.
    places = sorted(range(len(groups)), key=lambda n: (n > 0, -groups[n].count))
    stacks = [(_path(groups[n]), groups[n]) for n in sorted(places[:most])]
    rest = [groups[n] for n in places[most:]]
    ranks = counted(sum(each.count for each in rest), "rank")
    told = f"And {ranks} in {counted(len(rest), 'more group')}." if rest else ""
    return StackTree(_branches(stacks, odd), told)


def tree_lines(groups: list[RankGroup]) -> list[str]:
    """The short form, for a mail."""
    tree = stack_tree(groups, _MAIL_GROUPS)
    return [*_lines(tree.branches, ""), *filter(None, [tree.rest])]


def _lines(branches: list[Branch], indent: str) -> Iterator[str]:
    for branch in branches:
        mark = "  <-- the odd group" if branch.is_odd and not branch.branches else ""
        yield f"{indent}+ {branch.who}{mark}"
        inner = indent + ("  " if branch is branches[-1] else "| ")
        frames = branch.frames
        frames = ["...", *frames[-_MAIL_FRAMES:]] if frames[_MAIL_FRAMES + 1 :] else frames
        yield from (inner + frame for frame in frames)
        yield from _lines(branch.branches, inner)


def _path(group: RankGroup) -> list[str]:
    """Its frames, and last what it does there. So only the groups that are alike end alike."""
    call = f"{group.call}({group.file})" if group.call and group.file else group.call or group.file
    state = None if group.state in ("in-mpi", "unknown") else f"[{group.state}]"
    end = " ".join(filter(None, [call, state])) or ("[here]" if group.frames else "[no stack]")
    # The innermost frame may be the MPI call itself.
    frames = group.frames[1:] if group.frames[:1] == [end] else group.frames
    return [*reversed(frames), end]


def _branches(stacks: list[tuple[list[str], RankGroup]], odd: RankGroup | None) -> list[Branch]:
    by_frame: dict[str, list[tuple[list[str], RankGroup]]] = {}
    for path, group in stacks:
        if path:
            by_frame.setdefault(path[0], []).append((path, group))
    branches = []
    for alike in by_frame.values():
        levels = list(zip(*(path for path, _ in alike)))
        shared = next((n for n, level in enumerate(levels) if len(set(level)) > 1), len(levels))
        groups = [group for _, group in alike]
        below = _branches([(path[shared:], group) for path, group in alike], odd)
        is_odd = any(group is odd for group in groups)
        branches.append(Branch(_in_short(alike[0][0][:shared]), groups, below, is_odd))
    return branches


def _in_short(frames: list[str]) -> list[str]:
    if (hidden := len(frames) - _OUTER_FRAMES - _INNER_FRAMES) > 1:
        frames = [*frames[:_OUTER_FRAMES], f"[{hidden:,} more frames]", *frames[-_INNER_FRAMES:]]
    # The middle goes, since the file and the line stand last.
    half = _LONGEST_FRAME // 2
    return [f"{x[:half]} ... {x[-half:]}" if len(x) > _LONGEST_FRAME + 5 else x for x in frames]


def _merged_ranks(groups: list[RankGroup]) -> str:
    """Range by range, since a group can hold a hundred thousand ranks."""
    parts = (part.partition("-") for group in groups for part in group.ranks.split(",") if part)
    runs: list[list[int]] = []
    for low, high in sorted((int(low), int(high or low)) for low, _, high in parts):
        if runs and low <= runs[-1][1] + 1:
            runs[-1][1] = max(runs[-1][1], high)
        else:
            runs.append([low, high])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)
