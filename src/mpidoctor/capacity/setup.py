"""A job as the models see it, and the parts that they answer in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge import values
from mpidoctor.knowledge.schema import Adapter

KIB, MIB = 1 << 10, 1 << 20


class Program(NamedTuple):
    """What the program takes beside the transport."""

    # Fewer ranks on the node would share the same.
    node_bytes: int
    # Of its largest rank.
    address_bytes: int
    # False if the measured run was cut short.
    is_complete: bool


class Setup(NamedTuple):
    transport: str
    nodes: int
    ranks_per_node: int
    adapter: Adapter
    shared_memory: bool = True
    # How many ranks each one talks to over the network; None for all.
    peers: int | None = None
    # Of the library that the transport belongs to; None for its latest.
    version: str | None = None
    settings: Mapping[str, str] = {}
    # None unless a run of it was measured.
    program: Program | None = None
    page_bytes: int = 4 * KIB
    # A node's adapters, of which each rank takes one.
    adapters: int = 1
    # The ports of a RoCE bond.
    bond_ports: int = 1

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    @property
    def network_peers(self) -> int:
        most = self.ranks - (self.ranks_per_node if self.shared_memory else 1)
        return most if self.peers is None else min(self.peers, most)

    @property
    def peer_nodes(self) -> int:
        return min(self.network_peers, self.nodes - self.shared_memory)

    def in_pages(self, size_bytes: int) -> int:
        return round_up(size_bytes, self.page_bytes)

    def is_before(self, version: str) -> bool:
        return self.version is not None and values.compare("version", self.version, version) < 0

    def number(self, default: int, *names: str) -> int:
        """The first of these settings that the job has."""
        for name in filter(self.settings.__contains__, names):
            amount = values.parse_amount(self.settings[name])
            if self.settings[name] == "auto":
                continue
            if amount is None or not 0 <= amount < 2**40:
                raise InputError(f"{name}={self.settings[name]}: expected a number")
            return int(amount)
        return default

    def bound(self, *names: str) -> int | None:
        """A cap that is off unless it is set."""
        is_set = any(
            values.parse_amount(self.settings.get(n, "inf")) != float("inf") for n in names
        )
        return self.number(0, *names) if is_set else None

    def is_on(self, default: bool, name: str) -> bool:
        text = self.settings.get(name, "").lower()
        return text in ("1", "y", "yes", "on", "true") if text else default


class Part(NamedTuple):
    """For one rank, but for the adapter's objects, which a node's ranks can share."""

    name: str
    pinned_bytes: int = 0
    # Under any load. None when nothing bounds it.
    ceiling_bytes: int | None = 0
    node_queue_pairs: int = 0
    mappings: int = 0
    # Memory and address space beyond what is pinned.
    unpinned_bytes: int = 0
    address_bytes: int = 0
    # Beyond those too: the rank's private memory, which a record counts as the program's.
    heap_bytes: int = 0
    node_contexts: int = 0
    node_event_queues: int = 0
    is_per_peer: bool = False


def fixed(name: str, pinned_bytes: int, mappings: int = 0) -> Part:
    return Part(name, pinned_bytes, pinned_bytes, mappings=mappings)


def round_up(number: float, step: int) -> int:
    return int(-(-number // step)) * step


def power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def ring_bytes(setup: Setup, sends: int, receives: int, is_inline: bool) -> int:
    """What the rings of one queue pair take in the rank."""
    layout, entry = setup.adapter.rings, 256 if is_inline else 64
    if layout is None:
        return 0
    if layout == "rxe":
        # Each ring is a mapping of its own, with a header and one entry that stays empty.
        rings = [(sends, 512), (receives, 64)] if receives else [(sends, 512)]
        return sum(setup.in_pages(1 + power_of_two(count + 1) * size) for count, size in rings)
    if layout == "mlx4":
        # The adapter reads 2 KiB ahead of the ring's tail.
        sending = power_of_two(sends + 2048 // entry + 1) * entry
    else:
        sending = power_of_two(sends * entry)
    return setup.in_pages(sending + (power_of_two(receives) * 16 if receives else 0))


def queue_pairs(setup: Setup, name: str, count: int, each_bytes: int, group: int = 1) -> Part:
    """`count` groups of them in each rank, where a group's rings take `each_bytes`."""
    part = Part(name, node_queue_pairs=count * group * setup.ranks_per_node, mappings=count * group)
    total = count * each_bytes
    if setup.adapter.rings == "rxe":  # The kernel's memory, which is mapped and not pinned.
        return part._replace(unpinned_bytes=total)
    return part._replace(pinned_bytes=total, ceiling_bytes=total)


def per_peer(part: Part) -> Part:
    return part._replace(is_per_peer=True)
