"""MVAPICH2 2.x: four pools of vbufs, and queue pairs by RC, XRC or UD with some RC."""

from __future__ import annotations

from mpidoctor.capacity.setup import KIB, Part, Setup, fixed, per_peer, queue_pairs, ring_bytes

_SMALL_VBUFS = 256 + 5120
_FAST_PATH_BUFFERS, _FAST_PATH_BYTES = 16, 5120
_UD_MTU = 2048


def mvapich2_parts(setup: Setup, warnings: list[str]) -> list[Part]:
    if setup.version and not setup.is_before("3"):
        warnings.append("From MVAPICH 3.0 the network is UCX's or libfabric's; plan for those.")
    mode, peers = setup.transport.removeprefix("mvapich2-"), setup.network_peers
    is_older = setup.is_before("2.3.6")
    threshold = setup.number(1024 if is_older else 512, "MV2_HYBRID_ENABLE_THRESHOLD")
    is_only_ud = mode == "hybrid" and setup.is_on(False, "MV2_USE_ONLY_UD")
    if mode == "hybrid" and setup.ranks < threshold and not is_only_ud:
        warnings.append(f"Below MV2_HYBRID_ENABLE_THRESHOLD ({threshold} ranks) the job uses RC.")
        mode = "rc"
    if mode == "xrc" and not setup.adapter.has_xrc:
        warnings.append(f"The adapter {setup.adapter.id} has no XRC.")
    if mode == "hybrid":
        peers = 0 if is_only_ud else min(peers, setup.number(64, "MV2_HYBRID_MAX_RC_CONN"))
    has_srq = mode == "xrc" or setup.is_on(True, "MV2_USE_SRQ")
    ring = ring_bytes(setup, 64, 0 if has_srq else 128, is_inline=True)
    count = setup.peer_nodes if mode == "xrc" else peers
    name = f"{'XRC' if mode == 'xrc' else 'RC'} queue pairs"
    parts = [queue_pairs(setup, name, count, ring)._replace(is_per_peer=mode == "rc")]
    if setup.network_peers:
        parts += _buffers(setup, peers, has_srq, is_lean=not is_only_ud)
    if mode == "hybrid":
        sends = setup.number(2048 if is_older else 256, "MV2_UD_MAX_SEND_WQE")
        ring = ring_bytes(setup, sends, setup.number(4096, "MV2_UD_MAX_RECV_WQE"), is_inline=True)
        parts.append(queue_pairs(setup, "UD queue pair", 1, ring))
        pool = setup.number(8192, "MV2_UD_VBUF_POOL_SIZE") * setup.number(_UD_MTU, "MV2_UD_MTU")
        parts.append(Part("UD vbufs", pool, None, mappings=1))
    return parts


def _most_posted(setup: Setup) -> int:
    """The default of MV2_SRQ_MAX_SIZE."""
    if setup.is_before("2.3.3") or setup.is_on(False, "MV2_USE_RDMA_CM"):
        return 4096
    return 32767 if setup.is_before("2.3.7") else 8192


def _buffers(setup: Setup, peers: int, has_srq: bool, is_lean: bool) -> list[Part]:
    is_lean = is_lean and setup.is_on(True, "MV2_MEMORY_OPTIMIZATION")
    size = setup.number(16 * KIB, "MV2_VBUF_TOTAL_SIZE")
    count = setup.number(80 if is_lean else 512, "MV2_VBUF_POOL_SIZE")
    # MV2_VBUF_MAX is read but never applied, so the pools have no cap.
    parts = [Part("vbuf pools", count * (_SMALL_VBUFS + 2 * size), None, mappings=4)]
    if has_srq:
        posted = setup.number(80 if is_lean else 256, "MV2_SRQ_SIZE")
        most = max(posted, setup.number(_most_posted(setup), "MV2_SRQ_MAX_SIZE"))
        beyond_pool = [max(0, buffers - count) * size for buffers in (posted, most)]
        parts.append(Part("shared receive queue", beyond_pool[0], beyond_pool[1]))
    else:
        depth = setup.number(64, "MV2_PREPOST_DEPTH")
        buffers = fixed(f"receive buffers, {depth} a peer", peers * depth * size, mappings=peers)
        parts.append(per_peer(buffers))
    if setup.is_on(True, "MV2_USE_RDMA_FAST_PATH"):
        busy = min(peers, setup.number(64, "MV2_POLLING_SET_LIMIT"))
        each = setup.number(_FAST_PATH_BUFFERS, "MV2_NUM_RDMA_BUFFER")
        each *= 2 * setup.number(_FAST_PATH_BYTES, "MV2_RDMA_FAST_PATH_BUF_SIZE")
        parts.append(Part("fast-path buffers, for busy peers", 0, busy * each))
    return parts
