"""The resources of a process that the kernel limits: one row each, for the probe and the host."""

from __future__ import annotations

from typing import NamedTuple

_MIB = 1 << 20


class Resource(NamedTuple):
    # Its key in a record's `limits`, or in its `sysctl` if it is no rlimit.
    name: str
    # The cause of a job's running out of it.
    cause: str | None
    title: str
    is_size: bool
    # Its letter for ulimit, its row in /proc/PID/limits, and its name after RLIMIT_.
    ulimit_flag: str = ""
    proc_title: str = ""
    rlimit: str = ""
    # Whether the launcher needs some for each rank that it starts.
    binds_launcher: bool = False
    # The fields of a sample that count against it, each with the words that follow an amount.
    readings: tuple[tuple[str, str], ...] = ()
    # With no more than `spent` left, an ordinary request fails. With up to `near` left, one may
    # have: pools and thread stacks come in tens of megabytes, and a dying process gives some back.
    spent: int = 0
    near: int = 0
    # With a lower limit, MPI_Init itself is in doubt. Machines have `usual` or more; 0 is no limit.
    least: int = 0
    usual: int = 0


MEMLOCK = Resource(
    "memlock",
    "memlock-limit",
    "locked memory",
    is_size=True,
    ulimit_flag="l",
    proc_title="Max locked memory",
    rlimit="MEMLOCK",
    readings=(("pinned_kib", "pinned"), ("locked_kib", "locked")),
    near=40 * _MIB,
)
ADDRESS_SPACE = Resource(
    "address_space",
    "address-space-limit",
    "address space",
    is_size=True,
    ulimit_flag="v",
    proc_title="Max address space",
    rlimit="AS",
    readings=(("virtual_kib", "of address space"),),
    spent=2 * _MIB,
    near=128 * _MIB,
    least=256 * _MIB,
)
DATA_SIZE = Resource(
    "data_size",
    "address-space-limit",
    "data size",
    is_size=True,
    ulimit_flag="d",
    proc_title="Max data size",
    rlimit="DATA",
    readings=(("data_kib", "of private data"),),
    spent=2 * _MIB,
    near=128 * _MIB,
    least=64 * _MIB,
)
STACK_SIZE = Resource(
    "stack_size",
    None,
    "stack size",
    is_size=True,
    ulimit_flag="s",
    proc_title="Max stack size",
    rlimit="STACK",
)
OPEN_FILES = Resource(
    "open_files",
    "open-files-limit",
    "open files",
    is_size=False,
    ulimit_flag="n",
    proc_title="Max open files",
    rlimit="NOFILE",
    binds_launcher=True,
    readings=(("descriptors", "descriptors"),),
    near=48,
    least=64,
    usual=1024,
)
PROCESSES = Resource(
    "processes",
    "process-limit",
    "processes",
    is_size=False,
    ulimit_flag="u",
    proc_title="Max processes",
    rlimit="NPROC",
    binds_launcher=True,
)
MAPPINGS = Resource(
    "vm.max_map_count",
    "map-count-limit",
    "mappings",
    is_size=False,
    readings=(("mappings", "mappings"),),
    spent=8,
    near=500,
    least=1000,
    usual=65530,
)

RESOURCES = (MEMLOCK, ADDRESS_SPACE, DATA_SIZE, STACK_SIZE, OPEN_FILES, PROCESSES, MAPPINGS)
RLIMITS = {resource.name: resource for resource in RESOURCES if resource.rlimit}
