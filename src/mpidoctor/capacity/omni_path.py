"""PSM2 and libfabric's opx provider: a hardware context for each rank, which up to eight share."""

from __future__ import annotations

from mpidoctor.capacity.setup import KIB, MIB, Part, Setup, fixed, round_up

_MOST_SHARING = 8
# The driver's eager buffers, and its 2048 headers of 128 bytes. Both are mapped with MAP_LOCKED.
_CONTEXT_BYTES = 8 * MIB + 256 * KIB
_PACKET_BYTES = 10240
# About what a library keeps of a peer: its address, paths and flows.
_PSM2_PEER_BYTES, _OPX_PEER_BYTES = 512, 256


def psm2_parts(setup: Setup, _warnings: list[str]) -> list[Part]:
    # Left alone, ranks share as far as they must.
    sharing = setup.number(_MOST_SHARING, "PSM2_RANKS_PER_CONTEXT")
    count = setup.number(1024, "PSM2_NUM_SEND_BUFFERS")
    each = setup.number(8192, "PSM2_BOUNCE_SZ")
    return [
        _context(setup, sharing if setup.is_on(True, "PSM2_SHAREDCONTEXTS") else 1),
        Part("send buffers", mappings=1, heap_bytes=count * each),
        _peers(setup, _PSM2_PEER_BYTES),
    ]


def opx_parts(setup: Setup, warnings: list[str]) -> list[Part]:
    is_shared = setup.is_on(False, "FI_OPX_CONTEXT_SHARING")
    if is_shared and setup.is_before("2.2"):
        warnings.append("The opx provider shares contexts only from libfabric 2.2.")
        is_shared = False
    sharing = setup.number(_MOST_SHARING, "FI_OPX_ENDPOINTS_PER_HFI_CONTEXT")
    return [
        _context(setup, sharing if is_shared else 1),
        Part("copies of packets to resend", mappings=1, heap_bytes=2048 * _PACKET_BYTES),
        _peers(setup, _OPX_PEER_BYTES),
    ]


def _context(setup: Setup, sharing: int) -> Part:
    sharing = min(max(sharing, 1), _MOST_SHARING)
    contexts = round_up(setup.ranks_per_node, sharing) // sharing
    return fixed("the context's receive rings", _CONTEXT_BYTES, 2)._replace(node_contexts=contexts)


def _peers(setup: Setup, each_bytes: int) -> Part:
    return Part("flows to peers", heap_bytes=setup.network_peers * each_bytes, is_per_peer=True)
