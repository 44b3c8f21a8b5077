"""The software that advice is for: what the signatures show, and what the lines name besides."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.knowledge import conditions
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.schema import Knowledge

_MOST_LINES, _LONGEST_LINE = 100, 500
_REMEMBERED_LINES = 5000
_MPI_OF_LAUNCHER = {"openmpi": "openmpi", "hydra": "mpich", "mpirun_rsh": "mvapich"}
_STACK_LAYERS = ("mpi", "network")
_NETWORK_LAYERS = ("network", "provider")


def lines_of_failure(parsed: ParsedCase) -> list[str]:
    """Return the first lines that tell what went wrong, known to us or not."""
    lines = [each.hit.text for each in parsed.messages if each.role not in ("harmless", "clue")]
    lines += [each.text for each in parsed.unknown_complaints]
    return _bounded(lines)


def components_named_in(lines: Iterable[str], knowledge: Knowledge) -> list[str]:
    names = tuple((x.id, x.named_by) for x in knowledge.components.values() if x.named_by)
    found = {name for line in lines for name in _named_in(line, names)}
    return [name for name, _ in names if name in found]


@lru_cache(_REMEMBERED_LINES)
def _named_in(line: str, names: tuple[tuple[str, str], ...]) -> list[str]:
    return [name for name, pattern in names if re.search(pattern, line, re.IGNORECASE)]


def network_named_in(lines: Iterable[str], knowledge: Knowledge) -> Situation:
    """Return a situation of only the network libraries and providers that these lines name."""
    names = components_named_in(lines, knowledge)
    return Situation(
        knowledge, {}, {}, (x for x in names if knowledge.components[x].layer in _NETWORK_LAYERS)
    )


def inferred_situation(parsed: ParsedCase) -> Situation:
    """Return the case's situation with the components that weaker evidence points to.

    A name is no proof of use, so it weighs on no cause, and gives way to what is known.
    """
    knowledge, situation = parsed.knowledge, parsed.situation
    frames = _bounded([each.hit.text for each in parsed.messages if each.role == "clue"])
    in_turn = [
        components_named_in(lines, knowledge) for lines in (lines_of_failure(parsed), frames)
    ]
    if not parsed.case.records:
        # A record names the MPI that the ranks loaded, and its environment is full of other things.
        typed = [f"{name}={value}" for name, value in situation.settings.items()]
        in_turn.append(components_named_in(_bounded(parsed.case.log.launch_lines), knowledge))
        in_turn.append(components_named_in((x for x in typed if "=^" not in x), knowledge))
        if mpi := _MPI_OF_LAUNCHER.get(situation.facts.get("launcher", "")):
            in_turn.append([mpi])
    if situation.facts.get("launcher") == "srun":
        in_turn.append(["slurm"])
    if situation.facts.get("launcher") == "flux":
        in_turn.append(["flux"])
    for names in in_turn:
        situation = _unless_ruled_out(names, situation)
    return situation


def with_usual_components(situation: Situation) -> Situation:
    """Return it with what most jobs of its stack use too, such as libfabric under Cray MPICH."""
    components = situation.knowledge.components
    return _unless_ruled_out((x for n in situation.uses for x in components[n].usually), situation)


def is_for_another_stack(condition: str, situation: Situation) -> bool:
    """Return whether it asks for components that are not found beside those that were seen."""
    components = situation.knowledge.components
    if not any(components[name].layer in _STACK_LAYERS for name in situation.uses):
        return False
    return all(
        term.test == "uses"
        and not term.negated
        and bool(usual := components[term.name].goes_with)
        and situation.uses.isdisjoint([term.name, *usual])
        for term in conditions.parse(condition)
    )


def launcher_of(situation: Situation) -> str | None:
    if "launcher" in situation.facts:
        return situation.facts["launcher"]
    if "hydra" in situation.uses:
        return "hydra"
    return "openmpi" if "openmpi" in situation.uses and "slurm" not in situation.uses else None


def _unless_ruled_out(names: Iterable[str], situation: Situation) -> Situation:
    return situation.with_uses([x for x in names if situation.judge(f"uses {x}") is None])


def _bounded(lines: list[str]) -> list[str]:
    return [line[:_LONGEST_LINE] for line in list(dict.fromkeys(lines))[:_MOST_LINES]]
