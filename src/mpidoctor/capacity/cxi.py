"""libfabric's cxi provider on Slingshot: no connections, and large buffers for early messages."""

from __future__ import annotations

from mpidoctor.capacity.setup import MIB, Part, Setup, fixed

_EVENT_BYTES = _COMMAND_BYTES = 64
# One each for sends and receives, and two for control messages.
_EVENT_QUEUES = 4
# struct cxip_av_entry and its slot in the table.
_PEER_BYTES = 96


def cxi_parts(setup: Setup, _warnings: list[str]) -> list[Part]:
    is_older = setup.is_before("2.2")
    mode = match_mode(setup)
    size = 2 * MIB if is_older else 12 * MIB
    parts = [_queues(setup, is_older)]
    if mode != "software":
        each = setup.number(size, "FI_CXI_OFLOW_BUF_SIZE")
        count = setup.number(3, "FI_CXI_OFLOW_BUF_MIN_POSTED", "FI_CXI_OFLOW_BUF_COUNT")
        # A buffer that still holds an unexpected message is replaced, so neither pool has a cap.
        parts.append(Part("overflow buffers", count * each, None, mappings=count))
    if mode != "hardware":
        each = setup.number(size, "FI_CXI_REQ_BUF_SIZE")
        count = setup.number(4 if is_older else 6, "FI_CXI_REQ_BUF_MIN_POSTED")
        parts.append(Part("request buffers", count * each, None, mappings=count))
    # Every rank of the job is entered at the start, whether or not it is talked to.
    return [*parts, Part("addresses", heap_bytes=setup.ranks * _PEER_BYTES)]


def match_mode(setup: Setup) -> str:
    """Where messages are matched. The provider takes any other word for hardware."""
    mode = setup.settings.get("FI_CXI_RX_MATCH_MODE", "").lower()
    return mode if mode in ("software", "hybrid") else "hardware"


def _queues(setup: Setup, is_older: bool) -> Part:
    completions = setup.number(1024 if is_older else 131072, "FI_CXI_DEFAULT_CQ_SIZE")
    depths = [setup.number(512 if is_older else 1024, f"FI_CXI_DEFAULT_{x}X_SIZE") for x in "TR"]
    events = [max(completions, 2 * depth) for depth in depths]
    control = min(setup.number(1024, "FI_UNIVERSE_SIZE") * _EVENT_BYTES, 64 * MIB)
    sizes = [count * _EVENT_BYTES for count in events] + [control, 4 * setup.page_bytes]
    sizes += [4 * depth * _COMMAND_BYTES for depth in depths]
    return fixed("event and command queues", sum(map(setup.in_pages, sizes)), len(sizes))._replace(
        node_contexts=setup.ranks_per_node, node_event_queues=_EVENT_QUEUES * setup.ranks_per_node
    )
