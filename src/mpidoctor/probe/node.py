"""Gather one node's report."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from . import procfs, trials
from .cgroups import cgroup_folders, cgroup_limits
from .environment import kept_variables, node_name
from .rdma import gather_rdma
from .records.node import NodeReport
from .records.stack import Stack
from .system import System, parse_count

_SYSCTLS = """vm.max_map_count vm.overcommit_memory vm.overcommit_ratio vm.overcommit_kbytes
kernel.shmmax kernel.shmall kernel.shmmni kernel.threads-max""".split()  # noqa: SIM905
_OPTIONAL_SYSCTLS = [
    "kernel.yama.ptrace_scope",
    "vm.admin_reserve_kbytes",
    "vm.user_reserve_kbytes",
]
_MEMORY = """MemTotal MemAvailable SwapTotal SwapFree CommitLimit Committed_AS SUnreclaim Shmem
HugePages_Total HugePages_Free Hugepagesize""".split()  # noqa: SIM905
# Counts up to 2**64 mean "no limit", and would not fit a reader's integers.
_LARGEST_SYSCTL = 2**62
_CAPABILITY_BITS = {"net_raw": 13, "ipc_lock": 14, "sys_ptrace": 19}
_CONTAINER_SIGNS = {
    "apptainer": "/.singularity.d",
    "docker": "/.dockerenv",
    "podman": "/run/.containerenv",
}


def gather_node(
    system: System,
    environment: Mapping[str, str],
    gather_stack: Callable[[], Stack] | None,
    try_operations: bool,
) -> NodeReport:
    """The node's report. Without `try_operations`, no resource is taken from a running job."""
    attempt, temporary = system.attempt, environment.get("TMPDIR") or "/tmp"
    return replace(
        read_state(system, node_name(environment)),
        host=os.uname().nodename,
        is_root=os.getuid() == 0,
        environment=kept_variables(environment),
        shared_memory=attempt("shared_memory", lambda: trials.try_space(system, "/dev/shm")),
        temporary=attempt("temporary", lambda: trials.try_space(system, temporary)),
        rdma=attempt("rdma", lambda: gather_rdma(system, try_verbs=try_operations)),
        interfaces=re.findall(r"^ *([^\s:]+):", system.text("/proc/net/dev") or "", re.M) or None,
        sysv_trial=attempt("sysv_trial", trials.try_sysv) if try_operations else None,
        cma_trial=attempt("cma_trial", trials.try_cma) if try_operations else None,
        stack=attempt("stack", gather_stack) if gather_stack else None,
        unreadable=system.unreadable,
    )


def read_state(system: System, name: str) -> NodeReport:
    """A report with all that comes from reading files."""
    release = re.search(r'^PRETTY_NAME="?([^"\n]*)', system.text("/etc/os-release") or "", re.M)
    signs = _CONTAINER_SIGNS.items()
    container = next((kind for kind, sign in signs if os.path.exists(system.path(sign))), None)
    sysv_segments, sysv_bytes = _sysv_use(system)
    return NodeReport(
        name=name,
        kernel=system.text("/proc/sys/kernel/osrelease"),
        distribution=release[1] if release else None,
        container=container,
        cpus=os.cpu_count(),
        page_bytes=os.sysconf("SC_PAGE_SIZE"),
        limits=procfs.limits(system),
        # A System of its own, since it is no fault that another user's process is hidden.
        container_limits=procfs.limits(System(system.path("")), 1) if container else {},
        capabilities=_capabilities(system),
        sysctl=_sysctls(system),
        memory=_memory(system),
        cgroups=cgroup_limits(system, cgroup_folders(system)),
        user_tasks=count_user_tasks(system),
        sysv_segments=sysv_segments,
        sysv_bytes=sysv_bytes,
    )


def _sysctls(system: System) -> dict[str, int]:
    values = {
        name: system.number(f"/proc/sys/{name.replace('.', '/')}", expected=name in _SYSCTLS)
        for name in _SYSCTLS + _OPTIONAL_SYSCTLS
    }
    return {name: min(each, _LARGEST_SYSCTL) for name, each in values.items() if each is not None}


def _memory(system: System) -> dict[str, int]:
    text = system.text("/proc/meminfo", expected=True) or ""
    numbers = procfs.table(text)
    for name in _MEMORY:
        if name not in numbers and f"{name}:" in text:
            system.note_unparsable(f"{name} in /proc/meminfo")
    return {name: numbers[name] for name in _MEMORY if name in numbers}


def _sysv_use(system: System) -> tuple[int | None, int | None]:
    """The count of System V segments and their bytes. One bad size leaves the sum unknown."""
    text = system.text("/proc/sysvipc/shm")
    if text is None:
        return None, None
    sizes = re.findall(r"^ *\S+ +\S+ +\S+ +(\S+)", text.partition("\n")[2], re.M)
    known = [size for size in map(parse_count, sizes) if size is not None]
    segments = text.count("\n")
    if len(known) < segments:
        system.note_unparsable("a size in /proc/sysvipc/shm")
        return segments, None
    return segments, sum(known)


def _capabilities(system: System) -> list[str]:
    status = system.text("/proc/self/status") or ""
    found = re.search(r"^CapEff:\s*([0-9a-f]+)$", status, re.M)
    if not found and "CapEff:" in status:
        system.note_unparsable("CapEff in /proc/self/status")
    # The kernel asks for these in the first user namespace, which maps every id.
    user_map = (system.text("/proc/self/uid_map") or "0 0 4294967295").split()
    if not found or user_map != ["0", "0", "4294967295"]:
        return []
    return [name for name, bit in _CAPABILITY_BITS.items() if int(found[1], 16) >> bit & 1]


def count_user_tasks(system: System) -> int:
    """Processes and threads of this user, which is what RLIMIT_NPROC counts."""
    tasks, user = 0, os.getuid()
    for pid in filter(str.isdecimal, system.names("/proc")):
        try:
            folder = os.stat(system.path(f"/proc/{pid}/task"))
        except OSError:
            continue
        if folder.st_uid == user:
            tasks += max(1, folder.st_nlink - 2)
    return tasks
