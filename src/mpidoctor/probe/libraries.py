"""Which libraries a file resolves to, and which tools and MPI belong to an installation."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Mapping
from typing import NamedTuple

from .elf import Elf
from .system import System
from .tools import run_tool

MPI_LIBRARY = re.compile(r"lib(mpi|mpich|mpi_(cray|gnu|intel|nvidia|amd|aocc)(_\d+)?)\.so")
STACK_LIBRARY = re.compile(
    r"lib(mpi|open-(pal|rte)|uc[pstmc]\.|fabric\.|pmi|ibverbs\.|rdmacm\.|mlx[45]\.|psm|hcoll\."
    r"|nccl\.)"
)
# Only glibc's loader lists and stops when asked through the environment. musl's runs the program.
GLIBC_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d")
_TIMEOUT_SECONDS = 5
# A bad value or a filter must not keep a tool from listing everything.
_HIDDEN_FROM_TOOLS = re.compile(
    r"OMPI_MCA_(?!mca_base_component_path)|UCX_(?!MODULE)|FI_(?!PROVIDER_PATH)|PMIX?_"
)


class Resolved(NamedTuple):
    found: dict[str, str]
    missing: list[str]


class Tool(NamedTuple):
    path: str
    environment: dict[str, str]


class Installation:
    """Asks the loader and the *_info tools, in the environment that a rank would have."""

    def __init__(self, system: System, environment: Mapping[str, str], ask_tools: bool) -> None:
        self.system = system
        self.environment = environment
        self._ask_tools = ask_tools

    def resolve(self, path: str, library_path: str | None = None) -> Resolved | None:
        """What the loader would load for a program or library. None of its code runs."""
        loader = (
            Elf(path, interpreter_only=True).interpreter
            or Elf(sys.executable, interpreter_only=True).interpreter
        )
        if not loader or not GLIBC_LOADER.fullmatch(os.path.basename(loader)):
            self.system.unreadable[path] = "its libraries can be listed only with glibc's loader"
            return None
        environment = {**self._searching(library_path), "LD_TRACE_LOADED_OBJECTS": "1"}
        output = self._output([loader, os.path.realpath(path)], environment, True)
        if output is None:
            return None
        found, missing = read_loader_output(output)
        return Resolved({name: os.path.realpath(file) for name, file in found.items()}, missing)

    def ask(self, tool: str, library: str, arguments: list[str]) -> str | None:
        """The output of a tool that loads this very library."""
        found = self.find_tool(tool, library) if self._ask_tools else None
        return found and self._output([found.path, *arguments], found.environment, False)

    def find_tool(self, name: str, library: str) -> Tool | None:
        folders = [f"{top}/{sub}" for top in prefixes(library) for sub in ("bin", "bin/libfabric")]
        on_path = self.environment.get("PATH", "")
        candidates = [shutil.which(name, path=folder) for folder in (*folders, on_path)]
        for path in dict.fromkeys(filter(None, candidates)):
            if not Elf(path, interpreter_only=True).interpreter:
                continue
            for library_path in (None, os.path.dirname(library)):
                resolved = self.resolve(path, library_path)
                if resolved and library in resolved.found.values():
                    variables = self._searching(library_path).items()
                    return Tool(
                        path, {k: v for k, v in variables if not _HIDDEN_FROM_TOOLS.match(k)}
                    )
        return None

    def _searching(self, folder: str | None) -> dict[str, str]:
        environment = {**self.environment, "LC_ALL": "C"}
        # An audit library would run even while the loader only lists.
        environment.pop("LD_AUDIT", None)
        if folder:
            folders = (folder, environment.get("LD_LIBRARY_PATH"))
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        return environment

    def _output(
        self, command: list[str], environment: dict[str, str], with_errors: bool
    ) -> str | None:
        text, problem = run_tool(command, environment, with_errors, _TIMEOUT_SECONDS)
        if problem:
            self.system.unreadable[" ".join(command)] = problem
        return None if problem else text


def read_loader_output(output: str) -> Resolved:
    """From glibc's loader under LD_TRACE_LOADED_OBJECTS."""
    listed = re.findall(r"^\t(?:(\S+) => )?(.*/.*) \(0x\w+\)$", output, re.MULTILINE)
    found = {os.path.basename(name or file): file for name, file in listed}
    missing = re.findall(r"^\t(\S+) => not found", output, re.MULTILINE)
    for name, version in re.findall(r"([^/\s]+): version `(\S+)' not found", output):
        missing.append(f"{name} ({version})")
    return Resolved(found, sorted(set(missing)))


def prefixes(library: str) -> list[str]:
    """Where a library's installation may start: above lib, or above lib/release and the like."""
    parent = os.path.dirname(os.path.dirname(library))
    return [parent, os.path.dirname(parent)] if parent.endswith(("/lib", "/lib64")) else [parent]


def named(libraries: Mapping[str, str], stem: str) -> str | None:
    return next((path for name, path in libraries.items() if name.startswith(f"{stem}.so")), None)


def mpi_of_launcher(launcher: str) -> str | None:
    """The MPI library that was installed with an mpirun or mpiexec. Debian has two under /usr."""
    launcher = os.path.realpath(launcher)
    try:
        with open(launcher, "rb") as file:
            content = file.read(16 * 2**20)
    except OSError:
        return None
    is_openmpi = any(word in content for word in (b"libopen-rte", b"libopen-pal", b"prterun"))
    if not is_openmpi and b"hydra" not in content:
        return None
    prefix = glob.escape(os.path.dirname(os.path.dirname(launcher)))
    for folder in ("lib/release", "lib", "lib64", "lib/*-linux-gnu"):
        for name in ("libmpi.so.*", "libmpich.so.*"):
            files = {os.path.realpath(path) for path in glob.glob(f"{prefix}/{folder}/{name}")}
            for path in sorted(files, reverse=True):
                elf = Elf(path)
                if elf.valid and elf.mentions("ompi_mpi_comm_world") == is_openmpi:
                    return path
    return None
