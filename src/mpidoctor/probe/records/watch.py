"""The rows that a node's watcher writes. Sizes are in KiB, as /proc gives them."""

from typing import Optional, Union

from msgspec import Struct

from mpidoctor.probe.records.node import CgroupLimit, Limit, NodeReport


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """One process at one moment. None was not read that time."""

    pid: int
    resident_kib: Optional[int] = None
    anonymous_kib: Optional[int] = None
    shared_kib: Optional[int] = None
    virtual_kib: Optional[int] = None
    data_kib: Optional[int] = None
    pinned_kib: Optional[int] = None
    locked_kib: Optional[int] = None
    threads: Optional[int] = None
    mappings: Optional[int] = None
    descriptors: Optional[int] = None


class NodeState(Struct, frozen=True, omit_defaults=True):
    available_kib: Optional[int] = None
    committed_kib: Optional[int] = None
    commit_limit_kib: Optional[int] = None
    slab_kib: Optional[int] = None
    anonymous_kib: Optional[int] = None
    shared_kib: Optional[int] = None
    shm_free_kib: Optional[int] = None
    cgroups: list[CgroupLimit] = []
    # Counters since boot or since the cgroup was made; only differences mean anything.
    cgroup_oom_kills: Optional[int] = None
    oom_kills: Optional[int] = None
    rdma_packets: Optional[int] = None
    ip_bytes: Optional[int] = None
    rdma_objects: Optional[dict[str, int]] = None


class Row(Struct, frozen=True, kw_only=True, tag=str.lower, omit_defaults=True):
    pass


class Start(Row, frozen=True, kw_only=True):
    name: str
    time: float
    node: NodeState
    job: Optional[str] = None
    local_ranks: Optional[int] = None


class Node(Row, frozen=True, kw_only=True):
    """A later one knows more, and replaces an earlier one."""

    report: NodeReport


class Process(Row, frozen=True, kw_only=True):
    """Written again when something in it changes."""

    pid: int
    rank: Optional[int] = None
    command: str = ""
    limits: dict[str, Limit] = {}
    is_traced: bool = False
    is_mpi: bool = False
    is_wrapper: bool = False


class Sample(Row, frozen=True, kw_only=True):
    seconds: float
    node: NodeState
    processes: list[Usage]


class MappingGroup(Struct, frozen=True):
    # anonymous, reserved (not writable), shared or file.
    kind: str
    file: str
    count: int
    size_bytes: int


class Exit(Row, frozen=True, kw_only=True):
    """Without ptrace, only `pid`, `seconds` and `node` are known."""

    pid: int
    seconds: float
    node: NodeState
    code: Optional[int] = None
    signal: Optional[int] = None
    usage: Optional[Usage] = None
    peak_resident_kib: Optional[int] = None
    peak_virtual_kib: Optional[int] = None
    # The first fatal signal, which a handler may have turned into another ending.
    fault_signal: Optional[int] = None
    fault_file: Optional[str] = None
    mapping_groups: list[MappingGroup] = []
    descriptor_kinds: dict[str, int] = {}


class Trouble(Row, frozen=True, kw_only=True):
    text: str


class End(Row, frozen=True, kw_only=True):
    seconds: float


AnyRow = Union[Start, Node, Process, Sample, Exit, Trouble, End]


class Summary(Struct, frozen=True):
    """Rows sent over standard error by a watcher that could not write them."""

    watcher: str
    rows: list[AnyRow]
