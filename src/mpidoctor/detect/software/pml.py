"""Nodes whose settings leave Open MPI no messaging layer (PML) in common."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.software import settings_in_effect, stack_components
from mpidoctor.detect.signal import Grade, Signal, signal
from mpidoctor.probe.records.node import NodeReport

CAUSE = "component-conflict"
_SETTING = "OMPI_MCA_pml"
# These wrap the layer that carries the messages.
_WRAPPERS = {"v", "monitoring", "crcpw"}


def detect_differing_pmls(parsed: ParsedCase) -> Iterator[Signal]:
    """A signal for each check or failed job whose nodes are told to choose different layers."""
    for record in parsed.checks:
        yield from _conflict(
            record.nodes, Grade.SUPPORTS if parsed.is_about_a_job else Grade.STRONG
        )
    # Ranks that chose differently never get through MPI_Init, and one of these says so.
    was_refused = parsed.situation.holds(
        ["seen openmpi-pml-differs or seen openmpi-ucx-no-address"]
    )
    for job in parsed.jobs:
        if job.has_failed and was_refused:
            for each in _conflict(job.record.reports, Grade.PROOF):
                yield each._replace(is_about_failure=True)


def _conflict(nodes: list[NodeReport], grade: Grade) -> Iterator[Signal]:
    by_choice: dict[str, list[NodeReport]] = {}
    for node in nodes:
        choice = settings_in_effect(node).get(_SETTING)
        if choice and "openmpi" in stack_components(node):
            by_choice.setdefault(choice, []).append(node)
    # The choice of most nodes comes first, so that the odd ones are named.
    choices = sorted(by_choice, key=lambda each: -len(by_choice[each]))
    for usual, odd in permutations(choices, 2):
        if _shuts_out(odd, usual) or _shuts_out(usual, odd):
            one, other = by_choice[usual][0], by_choice[odd][0]
            yield signal(
                grade,
                CAUSE,
                "pmls-differ",
                one=one.name,
                one_choice=usual,
                one_source=_file_of(one, usual),
                other=other.name,
                other_choice=odd,
                other_source=_file_of(other, odd),
                layer=odd if usual.startswith("^") else usual,
            ).on(*(node.name for node in by_choice[odd]))
            return


def _shuts_out(choice: str, other: str) -> bool:
    """Whether `choice` forbids every layer that `other` asks for."""
    wanted = _names(other)
    if other.startswith("^") or not wanted or not _names(choice):
        return False
    return wanted <= _names(choice) if choice.startswith("^") else not wanted & _names(choice)


def _names(choice: str) -> set[str]:
    return set(choice.lstrip("^").replace(",", " ").split()) - _WRAPPERS


def _file_of(node: NodeReport, choice: str) -> str | None:
    settings = node.stack.settings if node.stack else []
    return next((x.source for x in settings if (x.name, x.value) == (_SETTING, choice)), None)
