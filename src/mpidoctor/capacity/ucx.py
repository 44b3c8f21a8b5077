"""UCX: pools of buffers for each interface, and for RC a queue pair for each peer."""

from __future__ import annotations

from mpidoctor.capacity.setup import (
    KIB,
    MIB,
    Part,
    Setup,
    per_peer,
    power_of_two,
    queue_pairs,
    ring_bytes,
    round_up,
)

# Pools come in transparent huge pages.
_CHUNK_STEP = 2 * MIB
_BUFFER_HEADER = 128
_UD_MTU = 4096
_SEND_CHUNK = 1024
_UD_FIRST_BUFFERS = 128
_PREFIXES = {
    "RC": ("RC_MLX5", "RC_VERBS", "RC", "IB"),
    "DC": ("DC_MLX5", "RC", "IB"),
    "UD": ("UD_MLX5", "UD_VERBS", "UD", "IB"),
}


def ucx_parts(setup: Setup, warnings: list[str]) -> list[Part]:
    kind = setup.transport.removeprefix("ucx-").upper()
    if kind == "DC" and not setup.adapter.has_dc:
        warnings.append(f"DC needs an mlx5 adapter, and this is {setup.adapter.id}.")
    # RC and DC set their connections up over UD.
    parts = [queue_pairs(setup, "UD queue pair", 1, _ring(setup, "UD", 256)), *_pools(setup, "UD")]
    if kind == "RC":
        paths = _paths(setup, kind)
        name = f"RC queue pairs, {paths if paths > 1 else 'one'} a peer"
        rings = paths * _ring(setup, "RC", 256)
        parts.append(per_peer(queue_pairs(setup, name, setup.network_peers, rings, paths)))
        parts.append(queue_pairs(setup, "RC queue pairs to itself", 1, rings, paths))
    elif kind == "DC":
        initiators = _setting(setup, "DC", "NUM_DCI", 8 if setup.is_before("1.18") else 32)
        initiators *= _paths(setup, kind)
        parts.append(queue_pairs(setup, "DC queue pairs", initiators + 1, _ring(setup, "DC", 128)))
    if kind != "UD":
        parts += _pools(setup, kind)
    return parts + _shared_memory(setup)


def _names(kind: str, name: str) -> list[str]:
    return [f"UCX_{prefix}_{name}" for prefix in _PREFIXES[kind]]


def _setting(setup: Setup, kind: str, name: str, default: int) -> int:
    return setup.number(default, *_names(kind, name), f"UCX_{name}")


def _paths(setup: Setup, kind: str) -> int:
    """One for each port of a bond. Before its second protocols, UCX used at most so many rails."""
    paths = max(1, _setting(setup, kind, "NUM_PATHS", setup.bond_ports))
    if kind == "RC" and not setup.is_on(not setup.is_before("1.16"), "UCX_PROTO_ENABLE"):
        return min(paths, max(1, setup.number(2, "UCX_MAX_RNDV_RAILS")))
    return paths


def _ring(setup: Setup, kind: str, default_length: int) -> int:
    length = _setting(setup, kind, "TX_QUEUE_LEN", default_length)
    if setup.adapter.rings == "rxe":
        return ring_bytes(setup, length, 0, is_inline=True)
    return setup.in_pages(power_of_two(4 * length) * 64) if setup.adapter.rings else 0


def _pools(setup: Setup, kind: str) -> list[Part]:
    segment = _setting(setup, kind, "SEG_SIZE", 8256)
    each = (min(segment, _UD_MTU) if kind == "UD" else segment) + _BUFFER_HEADER
    length = _setting(setup, kind, "RX_QUEUE_LEN", 4096 if kind == "UD" else 4095)
    receiving = max(length * 11 // 10, _SEND_CHUNK) if length >= _SEND_CHUNK else _SEND_CHUNK
    first = setup.in_pages(_UD_FIRST_BUFFERS * each) if kind == "UD" else 0
    parts = []
    for way, word, buffers, more in (
        ("RX", "receive", receiving, first),
        ("TX", "send", _SEND_CHUNK, 0),
    ):
        most = setup.bound(*_names(kind, f"{way}_MAX_BUFS"))
        pinned = round_up(min(buffers, most or buffers) * each, _CHUNK_STEP) + more
        ceiling = max(pinned, round_up(most * each, _CHUNK_STEP)) if most else None
        parts.append(Part(f"{kind} {word} buffers", pinned, ceiling, mappings=1))
    return parts


def _shared_memory(setup: Setup) -> list[Part]:
    """Each rank owns a queue and a chunk of buffers, and maps those of every local peer."""
    if not setup.shared_memory or setup.ranks_per_node == 1:
        return []
    slots = setup.number(64 if setup.is_before("1.16") else 256, "UCX_MM_FIFO_SIZE")
    chunk = setup.number(512, "UCX_MM_RX_BUFS_GROW") * (setup.number(8256, "UCX_MM_SEG_SIZE") + 128)
    own = setup.in_pages(4 * KIB + slots * 128) + setup.in_pages(chunk)
    peers = setup.ranks_per_node - 1
    return [
        Part(
            "shared-memory segments",
            mappings=2 * (peers + 1),
            unpinned_bytes=own,
            address_bytes=peers * own,
        )
    ]
