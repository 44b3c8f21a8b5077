"""The job's memory in a few lines, for the terminal and the page."""

from __future__ import annotations

from mpidoctor.detect.evidence.directives import SYNTAXES
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.memory import Memory
from mpidoctor.render.terminal import Screen

# A peak this far above every sample is told to have been a spike.
_SPIKE = 1.1


def show_memory(screen: Screen, memory: Memory | None) -> None:
    if memory:
        screen.heading("Memory")
        for sentence in memory_sentences(memory):
            screen.paragraph(sentence, indent=2)
        if memory.directive:
            screen.line(memory.directive, "green", 6)


def memory_sentences(memory: Memory) -> list[str]:
    """The last one leads up to the directive, if there is one."""
    use = _watched(memory) if memory.source == "watch" else _accounted(memory)
    return [use, *_suggestion(memory)]


def _size(size_bytes: int | None) -> str:
    return format_size(size_bytes or 0)


def _of_request(memory: Memory) -> str:
    requested = memory.requested_bytes_per_node
    return f", of {_size(requested)} requested" if requested else ""


def _watched(memory: Memory) -> str:
    peak = memory.peak_bytes_per_node or 0
    node = memory.fullest_node
    where = f"{node}, its fullest node" if len(memory.nodes) > 1 else node
    spike = " briefly" if peak > _SPIKE * (memory.sampled_bytes_per_node or peak) else ""
    parts = (
        ("program", memory.program_bytes),
        ("MPI and pinned", memory.mpi_and_pinned_bytes),
        ("shared", memory.shared_bytes),
    )
    split = ", ".join(f"{name} {_size(size)}" for name, size in parts if size)
    text = f"The job{spike} held {_size(peak)} on {where}{_of_request(memory)}: {split}."
    if sum(node.ranks for node in memory.nodes) > 1:
        text += f" Largest rank {_size(memory.peak_bytes_largest_rank)},"
        text += f" median {_size(memory.peak_bytes_median_rank)}."
    return text


def _accounted(memory: Memory) -> str:
    peak, requested = memory.peak_bytes_per_node, memory.requested_bytes_per_node
    title = SYNTAXES[memory.scheduler].title if memory.scheduler in SYNTAXES else memory.scheduler
    if peak:
        text = f"{title}'s accounting saw up to {_size(peak)} a node{_of_request(memory)}."
    else:
        asked = f"; it asked for {_size(requested)} a node" if requested else ""
        text = f"{title}'s accounting does not tell what the job held on a node{asked}."
    return f"{text} It can miss a short spike, which a watched run does not."


def _suggestion(memory: Memory) -> list[str]:
    suggested, summed = memory.suggested_bytes_per_node, memory.suggested_bytes_if_summed
    if not suggested:
        return [] if memory.is_complete else ["It did not run to a good end, so it may need more."]
    basis = "That"
    if memory.source == "watch":
        how = "as Slurm adds it up here, " if memory.sums_resident else ""
        basis = f"With its launcher, {how}that is {_size(memory.counted_bytes_per_node)}, which"
    text = f"{basis} with a margin of {memory.margin:.0%} makes {_size(suggested)} a node"
    if memory.scheduler == "flux":
        return [f"{text}. Flux takes no request for memory, which comes with the cores."]
    if not memory.directive:
        return [f"{text}: more than a node has. Put fewer ranks on each of more nodes."]
    if summed and summed > (1 + (memory.margin or 0)) * suggested:
        text += f" ({_size(summed)} where Slurm counts shared pages once for each rank)"
    if memory.scheduler == "sge":
        text += " (h_vmem counts address space, and needs more)"
    return [f"{text}:"]
