"""libfabric's rxm over verbs: a queue pair for each peer, and pools that grow 1024 at a time."""

from __future__ import annotations

from mpidoctor.capacity.setup import Part, Setup, per_peer, queue_pairs, ring_bytes, round_up

_CHUNK = 1024
# As measured with libfabric 1.13.
_BUFFER_HEADER = 420


def rxm_parts(setup: Setup, _warnings: list[str]) -> list[Part]:
    is_shared = setup.is_on(setup.transport.endswith("-srx"), "FI_OFI_RXM_USE_SRX")
    each = setup.number(16384, "FI_OFI_RXM_BUFFER_SIZE") + _BUFFER_HEADER
    depth = setup.number(4096 if is_shared else 128, "FI_OFI_RXM_MSG_RX_SIZE")
    sends, peers = setup.number(128, "FI_OFI_RXM_MSG_TX_SIZE"), setup.network_peers
    # Without shared memory a rank also connects to itself, and holds both ends.
    own = 0 if setup.shared_memory else 2
    chunks = round_up(depth if is_shared else (peers + own) * depth, _CHUNK) // _CHUNK
    chunk_bytes = setup.in_pages(_CHUNK * each)
    ring = ring_bytes(setup, sends, 0 if is_shared else depth, is_inline=True)
    receiving = "shared receive buffers" if is_shared else f"receive buffers, {depth} a peer"
    # Unexpected messages and sends in flight take further chunks, without a cap.
    return [
        per_peer(queue_pairs(setup, "queue pairs, one a peer", peers, ring)),
        *([queue_pairs(setup, "queue pairs to itself", own, ring)] if own else []),
        Part(receiving, chunks * chunk_bytes, None, mappings=chunks, is_per_peer=not is_shared),
        Part("send buffers", chunk_bytes if peers + own else 0, None, mappings=1),
    ]
