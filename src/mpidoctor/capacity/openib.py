"""Open MPI's openib BTL: a queue pair for each queue and peer, and free lists of buffers."""

from __future__ import annotations

from mpidoctor.capacity.receive_queues import Queue, QueueError, parse_queues
from mpidoctor.capacity.setup import Part, Setup, fixed, per_peer, queue_pairs, ring_bytes, round_up
from mpidoctor.errors import InputError

MCA = "OMPI_MCA_btl_openib_"
RECEIVE_QUEUES = f"{MCA}receive_queues"
_HEADER_BYTES = 21


def default_queues(setup: Setup) -> str:
    eager, largest = _eager_limit(setup), _max_send_size(setup)
    first = "P" if setup.is_before("2.0") else "S"
    depth = "256,128,32" if setup.is_before("1.6.5") else "1024,1008,64"
    middle = 1 << max((eager // 4).bit_length() - 1, 7)
    shared = ":".join(f"S,{size},{depth}" for size in (middle, eager, largest))
    return f"{first},128,256,192,128:{shared}"


def openib_parts(setup: Setup, warnings: list[str]) -> list[Part]:
    text = setup.settings.get(RECEIVE_QUEUES, default_queues(setup))
    queues = parse_queues(text, not setup.is_before("1.5"), warnings)
    _check_sizes(setup, text, queues, warnings)
    warnings += _unusable(setup, queues)
    parts = [_connections(setup, queues)]
    for queue in queues if setup.network_peers else []:
        parts += _buffers(setup, queue, queues)
    if is_over_rdmacm(setup):
        greeting = setup.in_pages(_buffer_bytes(_credit_queue(queues).size))
        parts.append(per_peer(fixed("clear-to-send buffers", setup.network_peers * greeting)))
    if setup.is_on(setup.adapter.id != "rxe", f"{MCA}use_eager_rdma"):
        peers = min(setup.network_peers, setup.number(16, f"{MCA}max_eager_rdma"))
        each = setup.number(16, f"{MCA}eager_rdma_num") * _buffer_bytes(_eager_limit(setup))
        parts.append(Part("eager RDMA buffers, for busy peers", 0, peers * each))
    return parts


def _eager_limit(setup: Setup) -> int:
    return setup.number(12288, f"{MCA}eager_limit")


def _max_send_size(setup: Setup) -> int:
    return setup.number(65536, f"{MCA}max_send_size")


def _buffer_bytes(size: int) -> int:
    return round_up(size + _HEADER_BYTES, 64)


def _connections(setup: Setup, queues: list[Queue]) -> Part:
    if queues[0].kind == "X":
        sends = sum(queue.sends for queue in queues)
        part = queue_pairs(
            setup, "XRC queue pairs", setup.peer_nodes, ring_bytes(setup, sends, 0, True)
        )
        # One receiving queue pair for each remote process serves the whole node.
        senders = min(
            setup.network_peers * setup.ranks_per_node, setup._replace(peers=None).network_peers
        )
        return part._replace(node_queue_pairs=part.node_queue_pairs + senders)
    p_queues = [queue for queue in queues if queue.kind == "P"]
    rings = 0
    for place, queue in enumerate(queues):
        sends, receives = (queue.num, queue.num) if queue.kind == "P" else (queue.sends, 0)
        if queue is _credit_queue(queues):
            sends += len(p_queues)
            receives += sum(each.reserve for each in p_queues)
        rings += ring_bytes(setup, sends, receives, place in (0, len(queues) - 1))
    name = f"queue pairs, {len(queues)} a peer"
    return per_peer(queue_pairs(setup, name, setup.network_peers, rings, len(queues)))


def _credit_queue(queues: list[Queue]) -> Queue:
    """The one that carries the flow control of all."""
    return next((queue for queue in queues if queue.kind == "P"), queues[-1])


def is_over_rdmacm(setup: Setup) -> bool:
    """RoCE has no other connection manager."""
    is_roce = setup.adapter.id == "rxe" or setup.bond_ports > 1
    return is_roce or setup.settings.get(f"{MCA}cpc_include") == "rdmacm"


def _buffers(setup: Setup, queue: Queue, queues: list[Queue]) -> list[Part]:
    first, step = (
        setup.number(8, f"{MCA}free_list_num"),
        setup.number(32, f"{MCA}free_list_inc") or 1,
    )
    most, each = setup.bound(f"{MCA}free_list_max"), _buffer_bytes(queue.size)

    def list_bytes(buffers: int) -> int:
        """A free list starts small and grows in steps, each registered by itself."""
        steps = round_up(max(0, buffers - first), step) // step
        return setup.in_pages(first * each) + steps * setup.in_pages(step * each)

    if queue.kind == "P":
        # Every queue's reserve is posted on the credit queue, and so takes buffers of its size.
        reserve = sum(x.reserve for x in queues) if queue is _credit_queue(queues) else 0
        posted = full = setup.network_peers * (queue.num + reserve)
    else:
        posted, full = queue.initial, queue.num
    name = f"{queue.kind},{queue.size}"
    receiving = fixed(f"{name} receive buffers", list_bytes(posted), mappings=1 + posted // step)
    return [
        receiving._replace(ceiling_bytes=list_bytes(full), is_per_peer=queue.kind == "P"),
        Part(f"{name} send buffers", list_bytes(0), list_bytes(most) if most else None, mappings=1),
    ]


def _check_sizes(setup: Setup, text: str, queues: list[Queue], warnings: list[str]) -> None:
    needed, last = max(_eager_limit(setup), _max_send_size(setup)), queues[-1].size
    stated = [setup.number(0, f"{MCA}{name}") for name in ("eager_limit", "max_send_size")]
    if last < needed:
        problem = f"the last queue holds {last} bytes, and messages of {needed} are sent"
        if max(stated) > last:
            start = text.rstrip(":").rfind(":") + 3
            raise QueueError(text, start, len(str(last)), problem)
        warnings.append(
            f"{problem[0].upper()}{problem[1:]}. Recent releases lower btl_openib_max_send_size to "
            "fit; older ones refuse the string and leave InfiniBand."
        )
    elif last > needed:
        warnings.append(f"The last queue holds {last} bytes, and no message exceeds {needed}.")
    most = setup.bound(f"{MCA}free_list_max")
    if most and most < (least := max(queue.num + queue.reserve for queue in queues)):
        raise InputError(f"btl_openib_free_list_max is {most}, and the queues need {least}")


def _unusable(setup: Setup, queues: list[Queue]) -> list[str]:
    managers = set(setup.settings.get(f"{MCA}cpc_include", "").split(","))
    is_xrc, has_version = queues[0].kind == "X", setup.version is not None
    # XRC was withdrawn in 2.0.4, 2.1.2 and 3.0.0.
    has_xrc = setup.is_before("2.0.4") or (setup.is_before("2.1.2") and not setup.is_before("2.1"))
    needs_p = not setup.is_before("2.0") and queues[0].kind != "P"
    is_rdmacm = is_over_rdmacm(setup)
    checks = [
        (has_version and not setup.is_before("5"), "Open MPI 5 has no openib BTL."),
        (is_xrc and not has_xrc, "X queues are gone from Open MPI 2.0.4, 2.1.2 and 3.0 on."),
        (is_xrc and not setup.adapter.has_xrc, f"The adapter {setup.adapter.id} has no XRC."),
        (
            is_xrc and (is_rdmacm or managers == {"oob"}),
            "This connection manager cannot use X queues.",
        ),
        (not is_xrc and managers == {"xoob"}, "The connection manager xoob needs X queues."),
        (
            is_rdmacm and needs_p,
            "From Open MPI 2.0, rdmacm needs a P queue first; RoCE needs rdmacm.",
        ),
    ]
    return [text for applies, text in checks if applies]
