"""A network's paths as a picture: a matrix for a few nodes, and a cell a node for many."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.report.paths import FAILED, SLOW, STATES, UNKNOWN, WORKS, Network, Tried

_MOST_IN_A_MATRIX = 12
# A node's own state, beside those of a path: it has failed paths, but most of its paths work.
_TOUCHED = "touched"


class Cell(NamedTuple):
    node: str
    state: str
    words: str


class PathMap(NamedTuple):
    network: Network
    nodes: list[str]
    # By tester and peer. Empty for many nodes.
    matrix: dict[tuple[str, str], Tried]
    # Empty for few nodes, and where every path works or the job takes none.
    cells: list[Cell]


def path_map(network: Network) -> PathMap:
    nodes = network.nodes
    if len(nodes) <= _MOST_IN_A_MATRIX:
        worst_last = sorted(network.paths, key=lambda path: -STATES.index(path.state))
        return PathMap(network, nodes, {(x.tester, x.peer): x for x in worst_last}, [])
    states: dict[str, list[str]] = {node: [] for node in nodes}
    for path in network.paths:
        states[path.tester].append(path.state)
        states[path.peer].append(path.state)
    cells = [_cell(node, own) for node, own in states.items()]
    return PathMap(network, nodes, {}, cells if network.troubled and not network.aside else [])


def _cell(node: str, states: list[str]) -> Cell:
    """A bad node fails a path of each of its peers too, which must not make them look bad."""
    state = next((x for x in (FAILED, SLOW, UNKNOWN) if 2 * states.count(x) >= len(states)), None)
    state = state or (_TOUCHED if {FAILED, SLOW} & set(states) else WORKS)
    return Cell(node, state, f"{states.count(WORKS)} of {len(states)} paths work")
