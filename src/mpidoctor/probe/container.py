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
from typing import Any

from . import procfs, trials
from .container_command import ContainerCommand
from .elf import Elf
from .environment import kept_variables
from .libraries import GLIBC_LOADER, read_loader_output
from .stack import gather_stack
from .system import Json, System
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


def look_inside(pid: int, outside: Mapping[str, str]) -> Json:
    """What only the living process can tell. Its root stays open for as long as we live."""
    root = f"/proc/{os.getpid()}/fd/{os.open(f'/proc/{pid}/root', os.O_PATH)}"
    environment = environment_of(pid)
    devices = [path for path in sorted(glob.glob("/dev/infiniband/uverbs*")) if _is_usable(path)]
    given = [name for name in _LAUNCHER_VARIABLES if name in outside]
    inside: Json = {
        "memlock": procfs.limits(System(), pid).get("memlock"),
        "usable_devices": [path for path in devices if _is_usable(root + path)],
        "hidden_devices": [path for path in devices if not _is_usable(root + path)],
        "lost_variables": [] if any(name in environment for name in given) else given,
    }
    with contextlib.suppress(OSError):
        shared = os.path.samestat(os.stat(f"{root}/dev/shm"), os.stat("/dev/shm"))
        inside["has_own_shm"] = not shared
    about_job = {name: value for name, value in outside.items() if name.startswith(_ABOUT_THE_JOB)}
    view = {
        "root": root,
        # After a plain chroot, mapped files keep their names of outside.
        "chroot": os.readlink(f"/proc/{pid}/root").rstrip("/"),
        "container": "apptainer" if "SINGULARITY_CONTAINER" in environment else "other",
        "inside": inside,
        "environment": kept_variables({**about_job, **environment}),
        "shared_memory": trials.try_space(System(root), "/dev/shm"),
    }
    if not environment or not is_contained(pid):
        raise ProcessLookupError("it ended while it was read")
    return view


def _is_usable(device: str) -> bool:
    return os.access(device, os.R_OK | os.W_OK)


def report_of_inside(view: Json, libraries: Iterable[str]) -> Json:
    """The fields of a node's report that are the container's."""
    root = view["root"]
    paths = [root + path.removeprefix(view["chroot"]) for path in libraries]
    stack = gather_stack(System(), view["environment"], [], None, paths, ask_tools=False)
    stack["settings"] = []  # They came from the host's files.
    fields = {name: view[name] for name in ("container", "inside", "environment", "shared_memory")}
    return {**fields, "stack": _without(root, stack)}


def _without(root: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(root, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without(root, each) for each in value]
    return value.removeprefix(root) if isinstance(value, str) else value


def inspect_image(command: ContainerCommand, outside: Mapping[str, str]) -> Json:
    """As `report_of_inside`, for a job that is not running. Its program is not run."""
    try:
        with _shell_inside(command) as pid:
            view = look_inside(pid, outside)
            program = _find_program(command, pid)
            found, missing = _libraries(command, view["root"], program)
            fields = report_of_inside(view, found)
    except (NotEnteredError, OSError, subprocess.TimeoutExpired) as error:
        return {"inside": {"error": str(error)}}
    is_known = missing or "mpi" in fields["stack"]
    fields["stack"].update(program=program, missing=missing, origin="program" if is_known else None)
    return fields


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


def _find_program(command: ContainerCommand, pid: int) -> Json:
    if command.is_runscript:
        return {"name": "The image's runscript", "kind": "script"}
    if not command.program:
        return {"name": "The program", "kind": "missing"}
    name, root = command.program[0], f"/proc/{pid}/root"
    folders = [""] if "/" in name else environment_of(pid).get("PATH", os.defpath).split(":")
    for folder in folders:
        path = _real_path(root, os.path.join(os.readlink(f"/proc/{pid}/cwd"), folder, name))
        if os.path.isfile(root + path):
            elf = Elf(root + path, interpreter_only=True)
            kind = "dynamic" if elf.interpreter else "static" if elf.valid else "unknown"
            return {"name": name, "path": path, "kind": kind}
    return {"name": name, "kind": "missing"}


def _libraries(command: ContainerCommand, root: str, program: Json) -> tuple[list[str], list[str]]:
    """Those that the image's own loader finds, and those that it does not."""
    if program["kind"] != "dynamic":
        return [], []
    loader = Elf(root + program["path"], interpreter_only=True).interpreter or ""
    if GLIBC_LOADER.fullmatch(os.path.basename(loader)):
        done = subprocess.run(
            command.executing(["/bin/sh", "-c", _LIST_LIBRARIES, "sh", loader, program["path"]]),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_START_SECONDS,
        )
        if done.returncode == 0:
            found, missing = read_loader_output(done.stdout.decode(errors="replace"))
            return [_real_path(root, path) for path in found.values()], missing
    program["kind"] = "unknown"
    return [], []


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
