"""What the probe gathers about one node. None means that it could not be read."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Optional

from .bounds import UNSIGNED, Bounds, PageBytes, PerNode
from .rdma import Rdma
from .slots import SLOTS
from .stack import Stack

UNLIMITED = -1
_LimitValue = Annotated[int, Bounds(UNLIMITED, UNSIGNED.most)]


class Limit(NamedTuple):
    """In bytes or in things, or UNLIMITED."""

    soft: _LimitValue
    hard: _LimitValue


@dataclass(frozen=True, **SLOTS)
class Space:
    """A folder's file system."""

    path: str
    size_bytes: Optional[int] = None
    free_bytes: Optional[int] = None
    # Why a small file could not be written there.
    error: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class CgroupLimit:
    """A limit at one level of the hierarchy."""

    # "memory", "pids", or "rdma DEVICE hca_handle" and "rdma DEVICE hca_object".
    resource: str
    path: str
    limit: int
    used: Optional[int] = None


@dataclass(frozen=True, **SLOTS)
class Inside:
    """The ranks' container, as seen from the host."""

    # Why it could not be entered.
    error: Optional[str] = None
    memlock: Optional[Limit] = None
    # Of the verbs devices that the user can open on the host.
    usable_devices: list[str] = field(default_factory=list)
    hidden_devices: list[str] = field(default_factory=list)
    has_own_shm: bool = False
    # Those by which a rank finds its launcher, if none of them gets in.
    lost_variables: list[str] = field(default_factory=list)


@dataclass(frozen=True, **SLOTS)
class NodeReport:
    """One node, as a rank would find it."""

    # The scheduler's name for the node, else its host name.
    name: str
    host: Optional[str] = None
    is_root: bool = False
    page_bytes: PageBytes = 4096
    kernel: Optional[str] = None
    distribution: Optional[str] = None
    container: Optional[str] = None
    # With it, `stack`, `environment` and `shared_memory` are the container's.
    inside: Optional[Inside] = None
    cpus: Optional[PerNode] = None
    local_ranks: Optional[PerNode] = None
    # By the names in resources.RLIMITS.
    limits: dict[str, Limit] = field(default_factory=dict)
    # In a container, those of its first process.
    container_limits: dict[str, Limit] = field(default_factory=dict)
    # Of ipc_lock, net_raw and sys_ptrace, those that the kernel would honour.
    capabilities: list[str] = field(default_factory=list)
    user_tasks: Optional[int] = None
    sysctl: dict[str, int] = field(default_factory=dict)
    # /proc/meminfo, in bytes but for the counts of huge pages.
    memory: dict[str, int] = field(default_factory=dict)
    sysv_segments: Optional[int] = None
    sysv_bytes: Optional[int] = None
    # The errno's name, or "ok".
    sysv_trial: Optional[str] = None
    cma_trial: Optional[str] = None
    # Of a lock on a new file in the working folder.
    lock_trial: Optional[str] = None
    shared_memory: Optional[Space] = None
    temporary: Optional[Space] = None
    cgroups: list[CgroupLimit] = field(default_factory=list)
    # The listed families of variables only, and none that looks like a secret.
    environment: dict[str, str] = field(default_factory=dict)
    rdma: Optional[Rdma] = None
    # The names of the IP interfaces, up or down.
    interfaces: Optional[list[str]] = None
    stack: Optional[Stack] = None
    # All that a live rank had mapped, with links resolved.
    mapped_libraries: list[str] = field(default_factory=list)
    # The reason, by file, command or field.
    unreadable: dict[str, str] = field(default_factory=dict)
