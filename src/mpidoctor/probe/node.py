"""Gather one node's report."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, Callable

from . import procfs, trials
from .cgroups import cgroup_folders, cgroup_limits
from .environment import kept_variables, node_name
from .rdma import gather_rdma
from .system import Json, System

_SYSCTLS = """vm.max_map_count vm.overcommit_memory vm.overcommit_ratio vm.overcommit_kbytes
kernel.shmmax kernel.shmall kernel.shmmni kernel.threads-max""".split()  # noqa: SIM905
_OPTIONAL_SYSCTLS = ["kernel.yama.ptrace_scope"]
_MEMORY = """MemTotal MemAvailable SwapTotal SwapFree CommitLimit Committed_AS SUnreclaim Shmem
HugePages_Total HugePages_Free Hugepagesize""".split()  # noqa: SIM905
_CAPABILITY_BITS = {"net_raw": 13, "ipc_lock": 14, "sys_ptrace": 19}
_CONTAINER_SIGNS = {
    "apptainer": "/.singularity.d",
    "docker": "/.dockerenv",
    "podman": "/run/.containerenv",
}


def gather_node(
    system: System,
    environment: Mapping[str, str],
    gather_stack: Callable[[], Json | None] | None,
    try_operations: bool,
) -> Json:
    """Without `try_operations`, nothing is done that could take a resource from a running job."""
    report = read_state(system)
    report.update(
        name=node_name(environment),
        host=os.uname().nodename,
        is_root=os.getuid() == 0,
        environment=kept_variables(environment),
    )
    parts: dict[str, Callable[[], Any]] = {
        "shared_memory": lambda: trials.try_space(system, "/dev/shm"),
        "temporary": lambda: trials.try_space(system, environment.get("TMPDIR") or "/tmp"),
        "rdma": lambda: gather_rdma(system, try_verbs=try_operations),
    }
    if try_operations:
        parts["sysv_trial"] = trials.try_sysv
        parts["cma_trial"] = trials.try_cma
    if gather_stack:
        parts["stack"] = gather_stack
    for name, gather in parts.items():
        try:
            report[name] = gather()
        except Exception as error:  # One odd part must not cost the whole report.
            system.unreadable[name] = f"{type(error).__name__}: {error}"
    report["unreadable"] = system.unreadable
    return report


def read_state(system: System) -> Json:
    """All that comes from reading files."""
    memory = procfs.table(system.text("/proc/meminfo", expected=True))
    sysctl = {
        name: system.number(f"/proc/sys/{name.replace('.', '/')}", expected=name in _SYSCTLS)
        for name in _SYSCTLS + _OPTIONAL_SYSCTLS
    }
    release = re.search(r'^PRETTY_NAME="?([^"\n]*)', system.text("/etc/os-release") or "", re.M)
    signs = _CONTAINER_SIGNS.items()
    report: Json = {
        "kernel": system.text("/proc/sys/kernel/osrelease"),
        "distribution": release and release[1],
        "container": next(
            (name for name, sign in signs if os.path.exists(system.path(sign))), None
        ),
        "cpus": os.cpu_count(),
        "page_bytes": os.sysconf("SC_PAGE_SIZE"),
        "limits": procfs.limits(system),
        "capabilities": _capabilities(system),
        # Counts up to 2**64 mean "no limit", and would not fit a reader's integers.
        "sysctl": {name: min(value, 2**62) for name, value in sysctl.items() if value is not None},
        "memory": {name: memory[name] for name in _MEMORY if name in memory},
        "cgroups": cgroup_limits(system, cgroup_folders(system)),
        "user_tasks": count_user_tasks(system),
    }
    if report["container"]:
        report["container_limits"] = procfs.limits(System(system.path("")), 1)
    segments = system.text("/proc/sysvipc/shm")
    if segments is not None:
        sizes = [int(line.split()[3]) for line in segments.splitlines()[1:]]
        report.update(sysv_segments=len(sizes), sysv_bytes=sum(sizes))
    return report


def _capabilities(system: System) -> list[str]:
    found = re.search(r"^CapEff:\s*(\w+)", system.text("/proc/self/status") or "", re.M)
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
