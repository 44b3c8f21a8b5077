"""The rows that a node's watcher writes. Sizes are in KiB, as /proc gives them."""

from dataclasses import dataclass, field
from typing import NamedTuple, Optional, Union

from .bounds import ExitCode, PerNode, Rank, Seconds, Signal
from .gpus import Gpu
from .looks import Looks
from .node import CgroupLimit, Limit, NodeReport
from .slots import SLOTS

# The signs of life: three of traffic, and three that are a process's own.
SHARED_MEMORY, TCP, RDMA = "shared-memory", "tcp", "rdma"
IO, FAULTS, MEMORY = "io", "faults", "memory"


class Usage(NamedTuple):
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
    # The kernel's own high-water mark, which no spike escapes.
    peak_resident_kib: Optional[int] = None
    page_tables_kib: Optional[int] = None
    swapped_kib: Optional[int] = None


class CgroupMemory(NamedTuple):
    """The memory cgroup of the scheduler's job, or else the ranks' innermost."""

    # Without the cached files, which give way when asked.
    used_kib: int
    cached_kib: int
    shared_kib: int
    # Since the cgroup was made, with the cached files. Version 2 has it from Linux 5.19.
    peak_kib: Optional[int] = None
    # A scheduler made it for this job, so all that it holds is the job's.
    is_jobs: bool = False


@dataclass(frozen=True, **SLOTS)
class NodeState:
    """The node at one moment."""

    available_kib: Optional[int] = None
    committed_kib: Optional[int] = None
    commit_limit_kib: Optional[int] = None
    slab_kib: Optional[int] = None
    anonymous_kib: Optional[int] = None
    shared_kib: Optional[int] = None
    shm_free_kib: Optional[int] = None
    cgroups: list[CgroupLimit] = field(default_factory=list)
    # Counters since boot or since the cgroup was made; only differences mean anything.
    cgroup_oom_kills: Optional[int] = None
    oom_kills: Optional[int] = None
    rdma_packets: Optional[int] = None
    ip_bytes: Optional[int] = None
    rdma_objects: Optional[dict[str, int]] = None
    cgroup_memory: Optional[CgroupMemory] = None
    # Whether `cgroup_oom_kills` covers every rank. In older records it may be one task's count.
    cgroup_has_all_ranks: Optional[bool] = None


class Row:
    """One line of a watcher's file."""

    __slots__ = ()

    @classmethod
    def tag(cls) -> str:
        """The value of "type" in its JSON."""
        return cls.__name__.lower()


@dataclass(frozen=True, **SLOTS)
class Start(Row):
    """The first row. `time` plus another row's `seconds` is that row's time since the epoch."""

    name: str
    time: Seconds
    node: NodeState
    job: Optional[str] = None
    local_ranks: Optional[PerNode] = None
    # Under `wrap`, digests of the scheduler's job or the script, and of the launcher's call.
    caller: Optional[str] = None
    step: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class Node(Row):
    """A later one knows more, and replaces an earlier one."""

    report: NodeReport


@dataclass(frozen=True, **SLOTS)
class Process(Row):
    """Written again when something in it changes."""

    pid: int
    rank: Optional[Rank] = None
    command: str = ""
    limits: dict[str, Limit] = field(default_factory=dict)
    is_traced: bool = False
    is_mpi: bool = False
    is_wrapper: bool = False


@dataclass(frozen=True, **SLOTS)
class Mapped(Row):
    """The code that an MPI process has mapped, by path, with each file's size."""

    files: dict[str, int] = field(default_factory=dict)
    # The libraries' variables that it has and its watcher lacks: a script in front of it set them.
    settings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, **SLOTS)
class Traffic(Row):
    """The ranks' own network devices, and what their TCP connections have sent so far."""

    devices: list[str] = field(default_factory=list)
    # None where the kernel does not tell.
    tcp_within_node_bytes: Optional[int] = None
    tcp_to_other_nodes_bytes: Optional[int] = None
    connections_within_node: int = 0
    connections_to_other_nodes: int = 0
    # The bytes sent on some of the latter, by a digest that is the same at both ends.
    sampled_connections: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, **SLOTS)
class Sample(Row):
    """The node and its ranks at one moment."""

    seconds: Seconds
    node: NodeState
    processes: list[Usage]
    # The rest is read seldom. The processes' shared memory, with each page counted once.
    shared_once_kib: Optional[int] = None
    # The other processes of a Slurm job on this node: its shell, its launcher and ours.
    others_anonymous_kib: Optional[int] = None
    others_resident_kib: Optional[int] = None


@dataclass(frozen=True, **SLOTS)
class MappingGroup:
    """A process's mappings of one kind and file."""

    # anonymous, reserved (not writable), shared or file.
    kind: str
    file: str
    count: int
    size_bytes: int


class StackExtent(NamedTuple):
    """A stack's mapping, and what its deepest 64 KiB hold."""

    low: int
    high: int
    # The zeros before the first byte that was written there. None if there is no such byte.
    blank_bytes: Optional[int] = None
    # How often the commonest address of code stands there.
    repeats: int = 0


class FaultPlace(NamedTuple):
    stack_pointer: int
    # None if the kernel gave none, or only the registers could be read.
    address: Optional[int] = None
    is_pointer_in_memory: bool = True


@dataclass(frozen=True, **SLOTS)
class Stacks:
    """The stacks of a process as it failed."""

    main: StackExtent
    threads: list[StackExtent] = field(default_factory=list)
    # As a tracer saw them, or as the kernel left them for a handler.
    faults: list[FaultPlace] = field(default_factory=list)
    # False on a processor whose signal frames we cannot find.
    is_searched: bool = False
    # The main thread took the fatal signal. That is not known if a handler exited.
    is_in_main_thread: bool = False
    is_thread_known: bool = False
    # As in Exit, but now. The kernel has taken away the handler of the signal that kills.
    caught_signals: int = 0


@dataclass(frozen=True, **SLOTS)
class Exit(Row):
    """Of a process that was not held, at most the status is known beside the first three."""

    pid: int
    # When it stopped to exit, or else when it was found gone.
    seconds: Seconds
    node: NodeState
    code: Optional[ExitCode] = None
    signal: Optional[Signal] = None
    usage: Optional[Usage] = None
    # When its state was read, if that was a moment before it ended.
    state_seconds: Optional[Seconds] = None
    peak_resident_kib: Optional[int] = None
    peak_virtual_kib: Optional[int] = None
    # The first fatal signal, which a handler may have turned into another ending.
    fault_signal: Optional[Signal] = None
    fault_seconds: Optional[Seconds] = None
    # Of the data, or for SIGILL and SIGFPE of the instruction. None if the kernel gave none.
    fault_address: Optional[int] = None
    fault_file: Optional[str] = None
    mapping_groups: list[MappingGroup] = field(default_factory=list)
    descriptor_kinds: dict[str, int] = field(default_factory=dict)
    # The user's processes and threads on the node, if RLIMIT_NPROC could have bound.
    user_tasks: Optional[int] = None
    # Those of its other threads, which the kernel has ended by now.
    thread_stacks: Optional[int] = None
    stacks: Optional[Stacks] = None
    # Those with a handler at its last sample, if it failed. The lowest bit is signal 1.
    caught_signals: Optional[int] = None


@dataclass(frozen=True, **SLOTS)
class Inspection(Row):
    """The ranks' stacks, taken because nothing moved or because the job is about to be ended."""

    seconds: Seconds
    looks: Looks
    # For how long no sign of life had been seen; 0 if there was one during the looks.
    still_seconds: Seconds = 0.0
    # The signs of life during the looks, and the processes that gave one of their own.
    signs: list[str] = field(default_factory=list)
    busy: list[int] = field(default_factory=list)
    # The job's number of ranks, as their launcher told them.
    world_size: Optional[Rank] = None
    # Those that the ranks' daemons have started beside them, as for MPI_Comm_spawn.
    unwatched_ranks: int = 0
    # The ranks' TCP connections whose data or greeting gets no answer.
    unanswered_connections: int = 0
    # Since the job began, or since boot for a watcher that came later. None if not counted.
    rdma_retries: Optional[int] = None
    # False if the ranks' shared memory cannot be read, or their network's traffic not counted.
    sees_traffic: bool = True
    is_last: bool = False


@dataclass(frozen=True, **SLOTS)
class Stillness(Row):
    """The ranks have not moved since the last inspection."""

    seconds: Seconds


@dataclass(frozen=True, **SLOTS)
class Motion(Row):
    """The ranks have moved since the last inspection."""

    seconds: Seconds


class BusyThread(NamedTuple):
    pid: int
    # Its affinity mask. Sets of CPUs are written as the kernel lists them: "0-3,8".
    cpus: str
    ran_seconds: Seconds
    # Ready to run, while its CPU ran something else.
    waited_seconds: Seconds


@dataclass(frozen=True, **SLOTS)
class Cores(Row):
    """How the CPUs were used during the `span_seconds` before `seconds`."""

    seconds: Seconds
    span_seconds: Seconds = 0.0
    # If there is none, the rest is left out.
    threads: list[BusyThread] = field(default_factory=list)
    # Each core that the job's cpuset has a part of, as its hardware threads in that set, with the
    # percentage of the time for which the busiest of all its hardware threads was idle.
    idle_percent: dict[str, int] = field(default_factory=dict)
    # The mask of the process that started the ranks.
    launcher_cpus: Optional[str] = None
    # How many CPUs Slurm or a cgroup's quota grants the job here.
    granted_cpus: Optional[PerNode] = None
    is_in_allocation: bool = False
    # The cpuset is less than the node.
    is_confined: bool = False


@dataclass(frozen=True, **SLOTS)
class Gpus(Row):
    """The node's GPUs at one moment, or why they are read no more. A peak may be written late."""

    seconds: Seconds
    gpus: list[Gpu] = field(default_factory=list)
    problem: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class Trouble(Row):
    """An error that cost the watcher a reading."""

    text: str


@dataclass(frozen=True, **SLOTS)
class End(Row):
    """The last row of a watcher that was not killed."""

    seconds: Seconds


AnyRow = Union[
    Start,
    Node,
    Process,
    Mapped,
    Traffic,
    Sample,
    Cores,
    Gpus,
    Inspection,
    Stillness,
    Motion,
    Exit,
    Trouble,
    End,
]


@dataclass(frozen=True, **SLOTS)
class Summary:
    """Rows sent over standard error by a watcher that could not write them."""

    watcher: str
    rows: list[AnyRow]
