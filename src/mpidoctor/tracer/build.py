"""Compiles the preload library with the site's compiler, once."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from mpidoctor.cachedir import cache_folder
from mpidoctor.errors import MpidoctorError

SOURCES = Path(__file__).parent / "c"
COMPILE_SECONDS = 120
FLAGS = (
    "-std=gnu11",
    "-O2",
    "-D_GNU_SOURCE",
    "-fPIC",
    "-shared",
    "-fvisibility=hidden",
    "-fasynchronous-unwind-tables",
    # Other models may call malloc on a thread's first access.
    "-ftls-model=initial-exec",
    # A preloaded libgcc_s would displace the newer one that the program may need.
    "-static-libgcc",
    "-Wl,--exclude-libs,ALL",
    # selftest.c compares the bound addresses.
    "-Wl,-z,now",
)


class TracerBuildError(MpidoctorError):
    """There is no preload library. The message is one line."""


def tracer_library(fallback: Path | None = None) -> Path:
    """The compiled library, from the user's cache or, where that is unusable, from `fallback`."""
    name, reason = library_name(), "there is no home folder"
    folders = [cache_folder(), *([fallback.absolute()] if fallback else [])]
    for folder in filter(Path.is_absolute, folders):
        try:
            return _library_in(folder, name)
        except OSError as error:
            reason = f"{folder}: {error.strerror}"
    raise TracerBuildError(f"cannot store the tracer library: {reason}")


def library_name() -> str:
    digest = hashlib.sha256(" ".join(FLAGS).encode())
    for source in sorted(SOURCES.iterdir()):
        digest.update(source.name.encode() + source.read_bytes())
    libc = "".join(platform.libc_ver()) or "libc"
    return f"tracer-{platform.machine()}-{libc}-{digest.hexdigest()[:16]}.so"


def compile_library(compiler: Sequence[str], output: Path, extra: Sequence[str] = ()) -> None:
    sources = sorted(source.name for source in SOURCES.glob("*.c"))
    link = ["-Wl,--version-script=calls.map,--version-script=verbs.map", "-ldl", "-lpthread"]
    environment = {**os.environ, "LC_ALL": "C"}
    environment.pop("MPIDOCTOR_TRACE_DIR", None)
    try:
        done = subprocess.run(
            [*compiler, *FLAGS, *extra, "-o", str(output), *sources, *link],
            cwd=SOURCES,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=COMPILE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        reason = f"it did not finish in {COMPILE_SECONDS} s"
    except OSError as error:
        reason = str(error.strerror)
    else:
        if done.returncode == 0 and output.exists() and output.stat().st_size:
            return
        lines = done.stdout.decode(errors="replace").strip().splitlines()
        errors = [line for line in lines if "error" in line.lower()]
        reason = [*errors, *lines, f"exit status {done.returncode} and no library"][0]
    raise TracerBuildError(f"{compiler[0]} could not compile the tracer: {reason}")


def _library_in(folder: Path, name: str) -> Path:
    library = folder / name
    if any(character in str(folder) for character in " :$"):
        raise OSError(0, "LD_PRELOAD cannot name a path with a space, a colon or a dollar sign")
    if not _is_ours(library):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _turn_to_build(folder / "tracer.lock"):
            if not _is_ours(library):
                _build(library)
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise OSError(0, "it is mounted noexec")
    return library


def _is_ours(library: Path) -> bool:
    """Another user's file would run inside every rank."""
    try:
        status = library.stat()
    except FileNotFoundError:
        return False
    return status.st_uid == os.geteuid() and status.st_size > 0


@contextlib.contextmanager
def _turn_to_build(lock: Path) -> Iterator[None]:
    """Only saves work. Where locks fail, each rank builds and the renames keep the file whole."""
    with open(lock, "ab") as file:
        deadline = time.monotonic() + COMPILE_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.1)
                continue
            except OSError:
                pass
            break
        yield


def _build(library: Path) -> None:
    compiler = _compiler()
    partial = library.with_name(f"{library.name}.{os.urandom(6).hex()}")
    try:
        # A full folder shows here, as a reason to try the next one, and not as a linker error.
        partial.write_bytes(bytes(256 * 1024))
        partial.unlink()
        compile_library(compiler, partial)
        partial.chmod(0o755)
        partial.replace(library)
    finally:
        partial.unlink(missing_ok=True)


def _compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise TracerBuildError(f"CC is not a command: {error}") from None
    # An MPI wrapper would link its MPI into every traced process.
    if chosen and not Path(chosen[0]).name.startswith("mpi"):
        if found := shutil.which(chosen[0]):
            return [os.path.abspath(found), *chosen[1:]]
        raise TracerBuildError(f"no C compiler: CC names {chosen[0]}, which was not found")
    # gcc comes first, since on a Cray cc is such a wrapper.
    for name in ("gcc", "cc", "clang"):
        if found := shutil.which(name):
            return [os.path.abspath(found)]
    raise TracerBuildError("no C compiler: none of gcc, cc and clang is on PATH, and CC names none")
