"""The MPI software that a rank would load on this node."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace

from . import stack_settings
from .elf import Elf
from .fast_paths import gather_fast_paths
from .libraries import MPI_LIBRARY, STACK_LIBRARY, Installation, Resolved, mpi_of_launcher, named
from .mpi_library import built_for_ofed, describe_mpi, openmpi_plugins
from .network_libraries import describe_libfabric, describe_ucx, embedded_libfabric, intel_libfabric
from .program import find_program
from .records.stack import Mpi, Program, Setting, Stack
from .system import System
from .tools import in_parallel

# Up to version 4, Open MPI reaches the other libraries only through plugins.
_OPENMPI_PLUGINS = ("pml_ucx", "mtl_ofi", "btl_openib", "pmix_ext*", "pmix_s[12]")


def gather_stack(
    system: System,
    environment: Mapping[str, str],
    program: list[str],
    launcher_path: str | None,
    mapped: list[str] | None = None,
    ask_tools: bool = True,
) -> Stack:
    """The stack of `program`, which is never run, or of a live rank that has `mapped` files."""
    executable, assigned = find_program(program, environment) if program else (None, {})
    environment = {**environment, **assigned}
    installation = Installation(system, environment, ask_tools)
    if mapped is None:
        origin, resolved = _resolve(installation, executable, launcher_path)
    else:
        # Of two installations' files with one name, both must stay.
        origin, resolved = "rank", Resolved({path: path for path in mapped}, [])
    files = {path: os.path.basename(name) for name, path in resolved.found.items()}
    libraries = {name: path for path, name in files.items() if STACK_LIBRARY.match(name)}
    stack = Stack(
        program=executable,
        origin=origin,
        libraries=libraries,
        missing=resolved.missing,
        settings=stack_settings.assigned_settings(assigned),
    )
    mpi_files = {path: Elf(path) for path, name in files.items() if MPI_LIBRARY.match(name)}
    if not mpi_files:
        return stack

    mpi, *others = (describe_mpi(path, elf, environment) for path, elf in mpi_files.items())
    # Intel MPI opens it late, so even a live rank may have been read without it. A container's
    # files, which are seen through /proc, cannot be searched for from here.
    may_search = mpi.product == "intelmpi" and not mpi.path.startswith("/proc/")
    if may_search and not named(libraries, "libfabric"):
        libfabric = intel_libfabric(mpi.path, environment)
        libraries.update({"libfabric.so.1": libfabric} if libfabric else {})
    missing = _add_plugin_libraries(installation, mpi, libraries) if mapped is None else []
    stack = replace(
        stack,
        other_mpis=others,
        libraries=libraries,
        missing_for_plugins=missing,
        libfabric=embedded_libfabric(mpi.path, mpi_files[mpi.path]),
        settings=_file_settings(installation, mpi, libraries) + stack.settings,
        fast_paths=gather_fast_paths(installation, mpi, libraries),
    )
    return _with_builds(installation, stack, mpi)


def _resolve(
    installation: Installation, program: Program | None, launcher_path: str | None
) -> tuple[str | None, Resolved]:
    """The program's libraries or, when it shows no MPI, those of the likeliest stand-in."""
    nothing = Resolved({}, [])
    if program and program.path and program.kind == "dynamic":
        resolved = installation.resolve(program.path) or nothing
        if resolved.missing or any(map(MPI_LIBRARY.match, resolved.found)):
            return "program", resolved
    search_path = installation.environment.get("PATH", os.defpath)
    if launcher_path and os.path.basename(launcher_path).startswith(("mpi", "orte", "prte")):
        # Another installation on PATH says nothing about this launcher's jobs.
        names: tuple[str, ...] = ()
    else:
        names = ("mpirun", "mpiexec")
    launchers = [("launcher", launcher_path)]
    launchers += [("path", shutil.which(name, path=search_path)) for name in names]
    for origin, launcher in launchers:
        library = mpi_of_launcher(launcher) if launcher else None
        if library:
            found, missing = installation.resolve(library) or nothing
            return origin, Resolved({os.path.basename(library): library, **found}, missing)
    return None, nothing


def _add_plugin_libraries(
    installation: Installation, mpi: Mpi, libraries: dict[str, str]
) -> list[str]:
    """Adds the libraries that Open MPI opens as it runs, and returns those that are missing."""
    if mpi.product != "openmpi":
        return []
    missing = set()
    for pattern in _OPENMPI_PLUGINS:
        for plugin in openmpi_plugins(mpi.path, pattern):
            resolved = installation.resolve(plugin) or Resolved({}, [])
            missing.update(resolved.missing)
            for name, path in resolved.found.items():
                if STACK_LIBRARY.match(name) and path not in libraries.values():
                    libraries.setdefault(name, path)
    # What the program has loaded already is there for its plugins too.
    return sorted(missing - set(libraries))


def _file_settings(
    installation: Installation, mpi: Mpi, libraries: dict[str, str]
) -> list[Setting]:
    system, environment = installation.system, installation.environment
    settings = []
    if mpi.product == "openmpi":
        open_pal = named(libraries, "libopen-pal")
        settings += stack_settings.mca_settings(system, environment, mpi.path, open_pal)
    libucs = named(libraries, "libucs")
    if libucs:
        settings += stack_settings.ucx_settings(system, environment, libucs)
    return settings


def _with_builds(installation: Installation, stack: Stack, mpi: Mpi) -> Stack:
    """The stack with the builds of MPI, UCX and libfabric, and the settings unknown to them."""
    libraries = stack.libraries
    sources = {setting.name: setting.source for setting in stack.settings}
    for name in installation.environment:
        if sources.get(name) != "the env command":
            sources[name] = "the environment"
    names = sorted(sources)
    ucp, libfabric = named(libraries, "libucp"), named(libraries, "libfabric")
    asks_mca = mpi.product == "openmpi" and any(map(stack_settings.is_checked_mca, names))
    asks_libfabric = any(map(stack_settings.is_checked_libfabric, names))
    ompi_info, ucx_version, ucx_config, providers, fi_variables = _ask_all(
        installation,
        ("ompi_info --parsable --all --internal", mpi.path if asks_mca else None),
        ("ucx_info -v", named(libraries, "libucs") if ucp else None),
        ("ucx_info -fa", ucp),
        ("fi_info -l", libfabric),
        ("fi_info -e", libfabric if asks_libfabric else None),
    )
    configure = re.search(r"^config:cli: *(.*)", ompi_info or "", re.MULTILINE)
    if configure:
        mpi = replace(mpi, configure=configure.group(1).replace("'", ""))
    if libfabric:
        build = describe_libfabric(libfabric, providers, installation.environment)
        stack = replace(stack, libfabric=build)
    unaccepted = (
        stack_settings.unaccepted_mca(names, ompi_info)
        + stack_settings.unaccepted_ucx(names, ucx_config)
        + stack_settings.unaccepted_libfabric(names, fi_variables)
    )
    return replace(
        stack,
        mpi=mpi,
        ucx=describe_ucx(ucp, ucx_version, ucx_config) if ucp else None,
        built_for_ofed=built_for_ofed(mpi.path, mpi.configure),
        unaccepted=[Setting(name, source=sources[name]) for name in unaccepted],
    )


def _ask_all(installation: Installation, *questions: tuple[str, str | None]) -> list[str | None]:
    """Each command's output. It comes with the library that it is about, or None to skip it."""

    def ask(question: tuple[str, str | None]) -> str | None:
        (tool, *arguments), library = question[0].split(), question[1]
        return installation.ask(tool, library, arguments) if library else None

    return in_parallel(ask, questions)
