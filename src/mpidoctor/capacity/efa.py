"""libfabric's efa provider: one queue pair for all peers, and a window for each one's order."""

from __future__ import annotations

from mpidoctor.capacity.setup import Part, Setup, fixed, power_of_two, queue_pairs, round_up

# The device reports these three, so the source does not fix them.
SENDS, RECEIVES, PACKET_BYTES = 4096, 8192, 8928
_ENTRY_BYTES = round_up(128 + PACKET_BYTES, 64)
_UNEXPECTED, _OUT_OF_ORDER = 1024, 64
# About what struct efa_rdm_peer and struct efa_conn take.
_PEER_BYTES = 512


def efa_parts(setup: Setup, _warnings: list[str]) -> list[Part]:
    parts = [queue_pairs(setup, "SRD queue pair", 1, 0)]
    for word, way, most in ("receive", "RX", RECEIVES), ("send", "TX", SENDS):
        count = min(most, setup.number(most, f"FI_EFA_{way}_SIZE") or most)
        parts.append(fixed(f"{word} buffers", setup.in_pages(count * _ENTRY_BYTES), mappings=1))
    early = _UNEXPECTED + _OUT_OF_ORDER
    parts.append(Part("copies of early messages", mappings=2, heap_bytes=early * _ENTRY_BYTES))
    slots = 16384 if setup.is_before("2.4") else 8192 if setup.is_before("2.5") else 16
    each = _PEER_BYTES + 8 * power_of_two(setup.number(slots, "FI_EFA_RECVWIN_SIZE"))
    windows = Part("reorder windows, one a peer", heap_bytes=setup.network_peers * each)
    return [*parts, windows._replace(is_per_peer=True)]
