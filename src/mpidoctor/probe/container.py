"""Look into a container from outside, through /proc/PID/root. The image needs no Python."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import select
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, cast

from . import procfs, trials
from .container_command import ContainerCommand
from .elf import Elf
from .environment import kept_variables
from .libraries import GLIBC_LOADER, Resolved, read_loader_output
from .records.node import Inside, NodeReport, Space
from .records.stack import Program, Stack
from .stack import gather_stack
from .system import System
from .watch.family import children_of, environment_of, is_contained

# By one of these an MPI library finds its launcher.
_LAUNCHER_VARIABLES = ("PMI_FD", "PMI_PORT", "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE")
_ABOUT_THE_JOB = ("SLURM_", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_START_SECONDS = 20
_MOST_LINKS = 40
_WAIT_INSIDE = "echo; read -r line"
_LIST_LIBRARIES = 'unset LD_AUDIT; LC_ALL=C LD_TRACE_LOADED_OBJECTS=1 exec "$@"'


class NotEnteredError(Exception):
    pass


@dataclass(frozen=True)
class ContainerView:
    """What only a living process can tell of its container."""

    # A path that leads to the container's root for as long as the process that looked lives.
    root: str
    # After a plain chroot, mapped files keep their names of outside, which start with this.
    chroot: str
    runtime: str
    inside: Inside
    environment: dict[str, str]
    shared_memory: Space


def look_inside(pid: int, outside: Mapping[str, str]) -> ContainerView:
    """The view of a process in a container. Raises OSError if it has ended."""
    root = f"/proc/{os.getpid()}/fd/{os.open(f'/proc/{pid}/root', os.O_PATH)}"
    environment = environment_of(pid)
    devices = [path for path in sorted(glob.glob("/dev/infiniband/uverbs*")) if _is_usable(path)]
    given = [name for name in _LAUNCHER_VARIABLES if name in outside]
    inside = Inside(
        memlock=procfs.limits(System(), pid).get("memlock"),
        usable_devices=[path for path in devices if _is_usable(root + path)],
        hidden_devices=[path for path in devices if not _is_usable(root + path)],
        has_own_shm=_has_own_shm(root),
        lost_variables=[] if any(name in environment for name in given) else given,
    )
    about_job = {name: value for name, value in outside.items() if name.startswith(_ABOUT_THE_JOB)}
    view = ContainerView(
        root=root,
        chroot=os.readlink(f"/proc/{pid}/root").rstrip("/"),
        runtime="apptainer" if "SINGULARITY_CONTAINER" in environment else "other",
        inside=inside,
        environment=kept_variables({**about_job, **environment}),
        shared_memory=trials.try_space(System(root), "/dev/shm"),
    )
    if not environment or not is_contained(pid):
        raise ProcessLookupError("it ended while it was read")
    return view


def _is_usable(device: str) -> bool:
    return os.access(device, os.R_OK | os.W_OK)


def _has_own_shm(root: str) -> bool:
    try:
        return not os.path.samestat(os.stat(f"{root}/dev/shm"), os.stat("/dev/shm"))
    except OSError:
        return False


def stack_inside(view: ContainerView, libraries: Iterable[str]) -> Stack:
    """The stack that these libraries make, with paths as the container sees them."""
    paths = [view.root + path.removeprefix(view.chroot) for path in libraries]
    stack = gather_stack(System(), view.environment, [], None, paths, ask_tools=False)
    # The settings came from the host's files.
    return cast(Stack, _without_prefix(view.root, replace(stack, settings=[])))


def _without_prefix(root: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_prefix(root, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_prefix(root, each) for each in value]
    if is_dataclass(type(value)):
        values = {field.name: getattr(value, field.name) for field in fields(value)}
        return replace(value, **_without_prefix(root, values))
    return value.removeprefix(root) if isinstance(value, str) else value


def with_container(report: NodeReport, view: ContainerView, stack: Stack) -> NodeReport:
    """The host's report, with the container's values where the ranks get those."""
    return replace(
        report,
        container=view.runtime,
        inside=view.inside,
        environment=view.environment,
        shared_memory=view.shared_memory,
        stack=stack,
    )


def inspect_image(
    report: NodeReport, command: ContainerCommand, outside: Mapping[str, str]
) -> NodeReport:
    """As `with_container`, for a job that is not running. Its program is not run."""
    try:
        with _shell_inside(command) as pid:
            view = look_inside(pid, outside)
            program = _find_program(command, pid)
            libraries = _libraries(command, view.root, program)
            stack = stack_inside(view, libraries.found.values() if libraries else ())
    except (NotEnteredError, OSError, subprocess.TimeoutExpired) as error:
        return replace(report, inside=Inside(error=str(error)))
    if program.kind == "dynamic" and libraries is None:
        program = replace(program, kind="unknown")
    missing = libraries.missing if libraries else []
    origin = "program" if missing or stack.mpi else None
    if view.inside.memlock:
        report = replace(report, limits={**report.limits, "memlock": view.inside.memlock})
    stack = replace(stack, program=program, missing=missing, origin=origin)
    return with_container(report, view, stack)


@contextlib.contextmanager
def _shell_inside(command: ContainerCommand) -> Iterator[int]:
    words = command.executing(["/bin/sh", "-c", _WAIT_INSIDE])
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        )
        assert child.stdin and child.stdout
        try:
            while select.select([child.stdout], [], [], _START_SECONDS)[0]:
                has_ended = not os.read(child.stdout.fileno(), 4096)
                if pid := _waiting_shell(child.pid):
                    break
                if has_ended:
                    errors.seek(0)
                    said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                    said = " ".join(re.sub(r"\x1b\[[\d;]*m", "", said).split())
                    raise NotEnteredError(said[:300] or "its /bin/sh did not start")
            else:
                raise NotEnteredError(f"it did not start within {_START_SECONDS} s")
            yield pid
        finally:
            child.stdin.close()
            child.stdout.close()
            try:
                child.wait(2)
            except subprocess.TimeoutExpired:
                child.kill()


def _waiting_shell(pid: int) -> int | None:
    words = (System().text(f"/proc/{pid}/cmdline") or "").split("\0")
    if words[1:3] == ["-c", _WAIT_INSIDE] and is_contained(pid):
        return pid
    return next(filter(None, map(_waiting_shell, children_of(pid))), None)


def _find_program(command: ContainerCommand, pid: int) -> Program:
    if command.is_runscript:
        return Program("The image's runscript", kind="script")
    if not command.program:
        return Program("The program", kind="missing")
    name, root = command.program[0], f"/proc/{pid}/root"
    folders = [""] if "/" in name else environment_of(pid).get("PATH", os.defpath).split(":")
    for folder in folders:
        path = _real_path(root, os.path.join(os.readlink(f"/proc/{pid}/cwd"), folder, name))
        if os.path.isfile(root + path):
            elf = Elf(root + path, interpreter_only=True)
            kind = "dynamic" if elf.interpreter else "static" if elf.valid else "unknown"
            return Program(name, path, kind)
    return Program(name, kind="missing")


def _libraries(command: ContainerCommand, root: str, program: Program) -> Resolved | None:
    """What the image's own loader finds and misses, or None if it cannot be asked."""
    if program.kind != "dynamic" or not program.path:
        return None
    loader = Elf(root + program.path, interpreter_only=True).interpreter or ""
    if not GLIBC_LOADER.fullmatch(os.path.basename(loader)):
        return None
    done = subprocess.run(
        command.executing(["/bin/sh", "-c", _LIST_LIBRARIES, "sh", loader, program.path]),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=_START_SECONDS,
    )
    if done.returncode != 0:
        return None
    found, missing = read_loader_output(done.stdout.decode(errors="replace"))
    return Resolved({name: _real_path(root, path) for name, path in found.items()}, missing)


def _real_path(root: str, path: str) -> str:
    """The kernel would follow an absolute link out of the image, to the host's file."""
    done, parts, links = "/", path.split("/"), 0
    while parts:
        step = os.path.normpath(os.path.join(done, parts.pop(0)))
        if links < _MOST_LINKS and step != "/" and os.path.islink(root + step):
            target, links = os.readlink(root + step), links + 1
            parts = target.split("/") + parts
            step = "/" if target.startswith("/") else done
        done = step
    return done
