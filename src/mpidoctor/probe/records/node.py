"""What the probe gathers about one node. None means that it could not be read."""

from typing import Optional

from msgspec import Struct

from mpidoctor.probe.records.rdma import Rdma
from mpidoctor.probe.records.stack import Stack

UNLIMITED = -1


class Limit(Struct, frozen=True, array_like=True):
    """In bytes or in things, or UNLIMITED."""

    soft: int
    hard: int


class Space(Struct, frozen=True):
    path: str
    size_bytes: Optional[int] = None
    free_bytes: Optional[int] = None
    # Why a small file could not be written there.
    error: Optional[str] = None


class CgroupLimit(Struct, frozen=True):
    """A limit at one level of the hierarchy."""

    # "memory", "pids", or "rdma DEVICE hca_handle" and "rdma DEVICE hca_object".
    resource: str
    path: str
    limit: int
    used: Optional[int] = None


class Inside(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The ranks' container, as seen from the host."""

    # Why it could not be entered.
    error: Optional[str] = None
    memlock: Optional[Limit] = None
    # Of the verbs devices that the user can open on the host.
    usable_devices: list[str] = []
    hidden_devices: list[str] = []
    has_own_shm: bool = False
    # Those by which a rank finds its launcher, if none of them gets in.
    lost_variables: list[str] = []


class NodeReport(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # The scheduler's name for the node, else its host name.
    name: str
    host: Optional[str] = None
    is_root: bool = False
    page_bytes: int = 4096
    kernel: Optional[str] = None
    distribution: Optional[str] = None
    container: Optional[str] = None
    # With it, `stack`, `environment` and `shared_memory` are the container's.
    inside: Optional[Inside] = None
    cpus: Optional[int] = None
    local_ranks: Optional[int] = None
    # memlock, address_space, data_size, stack_size, open_files, processes.
    limits: dict[str, Limit] = {}
    # In a container, those of its first process.
    container_limits: dict[str, Limit] = {}
    # Of ipc_lock, net_raw and sys_ptrace, those that the kernel would honour.
    capabilities: list[str] = []
    user_tasks: Optional[int] = None
    sysctl: dict[str, int] = {}
    # /proc/meminfo, in bytes but for the counts of huge pages.
    memory: dict[str, int] = {}
    sysv_segments: Optional[int] = None
    sysv_bytes: Optional[int] = None
    # The errno's name, or "ok".
    sysv_trial: Optional[str] = None
    cma_trial: Optional[str] = None
    shared_memory: Optional[Space] = None
    temporary: Optional[Space] = None
    cgroups: list[CgroupLimit] = []
    # The listed families of variables only, and none that looks like a secret.
    environment: dict[str, str] = {}
    rdma: Optional[Rdma] = None
    stack: Optional[Stack] = None
    # All that a live rank had mapped, with links resolved.
    mapped_libraries: list[str] = []
    unreadable: dict[str, str] = {}
