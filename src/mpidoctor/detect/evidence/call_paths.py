"""Whose code a stack runs through: the owner, the MPI call and the program's own line."""

from __future__ import annotations

import posixpath
import re
from itertools import takewhile
from typing import NamedTuple

from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.record.trace import Frame

APPLICATION, MPI, RUNTIME = "the application", "the MPI library", "the language runtime"
UCX = "UCX"
# By file name and, for a library that is linked into another file, by function name.
_OWNERS = [
    (UCX, r"libuc[pstm][._]", r"uc[pstm]_"),
    ("libfabric", r"libfabric\.|lib\w+-fi\.", r"ofi_|rxm_|vrb_|psmx?3_"),
    (
        "the verbs driver",
        r"lib(?:ibverbs|rdmacm|mlx[45]|efa|psm2|psm_infinipath|[\w-]+-rdmav\d+)\.",
        r"ibv_|mlx5dv_",
    ),
    (
        MPI,
        r"lib(?:mpi(?:ch)?(?:fort|cxx|_\w+)?|open-(?:pal|rte)|pmi[x2]?|mca_\w+|hcoll|ucc)[.-]|mca_",
        r"P?MPI[A-Z]*_|MPL_|ompi_|opal_|mca_",
    ),
    (
        RUNTIME,
        r"ld-|lib(?:c|m|dl|rt|pthread|stdc\+\+|c\+\+|gcc_s|gfortran|ifcore\w*|gomp|i?omp5?)[.-]",
        r"operator new|_start$",
    ),
]
_MPI_CALL = re.compile(r"(?:p?mpi|ompi(?=_\w+_f$))_([a-z]\w*?)(?:_f08(?:ts)?|_f|_c)?_*", re.I)
_SYSTEM_HEADER = re.compile(r"^/usr/include/|/include/c\+\+/")
# Wrappers that every allocation or registration of a library passes through.
_PLUMBING = re.compile(r"(?:[mc]|re)alloc$|memalign|reg_mr|mem_reg|_register|rcache_mem")
_INTERPRETER = re.compile(r"(?:lib)?python(?:\d[\d.]*[a-z]*)?(?:\.so[\d.]*)?$|platform-python")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/|/lib(?:64)?/python\d|^/(?:usr/)?lib")
# The standard library, generated code, and the packages that only carry out what they are told.
_PYTHON_PLUMBING = re.compile(
    r"/lib(?:64)?/python\d[^/]*/(?!(?:site|dist)-packages/)|/(?:numpy|mpi4py)/|^<(?!string>|stdin>)"
)
_MODULE_BODY = "<module>"
# Our wrappers of MPI calls show in a stack that is taken from outside.
_TRACER = re.compile(r"/tracer-[^/]*-[0-9a-f]{16}\.so$")
_SHOWN_FRAMES = 20


class CallPath(NamedTuple):
    owner: str
    # The innermost function with a name, where that says more than the other two.
    origin: str | None
    mpi_call: str | None
    site: str | None

    @property
    def source(self) -> Phrase:
        """As in: from ucs_rcache_create_region under MPI_Bcast, called at app.f90:212"""
        if inner := self.origin or self.mpi_call:
            outer = self.mpi_call if self.origin else None
            return phrase("from-function", inner=inner, outer=outer, site=self.site)
        return phrase("from-site", site=self.site) if self.site else phrase("from-nowhere")


def call_path(frames: list[Frame], executable: str) -> CallPath:
    if line := python_site(frames):
        return _python_path(frames, line, executable)
    owned = [(frame, _owner(frame)) for frame in frames]
    owned = [(frame, owner) for frame, owner in owned if owner != RUNTIME]
    # What lies beyond a callback into the program, such as a reduction's, is not the caller.
    own = next(
        (i for i, (f, owner) in enumerate(owned) if not owner and f.module == executable),
        len(owned),
    )
    calls = [(i, name) for i, (f, owner) in enumerate(owned[:own]) if (name := _mpi_call(f, owner))]
    known = [i for i, (_, owner) in enumerate(owned[:own]) if owner]
    boundary = known[-1] + 1 if known else 0
    callers = [frame for frame, owner in owned[boundary:] if not owner]
    site = _site(callers, executable)
    if known:
        owner = owned[known[0]][1] or MPI
        inner = [frame for frame, _ in owned[: calls[0][0] if calls else boundary]]
    else:
        owner = APPLICATION if callers else RUNTIME
        inner = callers[: callers.index(site)] if site else []
    named = (frame.function for frame in inner if frame.function and not _is_header(frame))
    origin = next((name for name in named if not _PLUMBING.search(name)), None)
    return CallPath(owner, origin, calls[-1][1] if calls else None, _where(site) if site else None)


def is_python(frame: Frame) -> bool:
    return not frame.module and frame.file is not None


def python_site(frames: list[Frame]) -> Frame | None:
    """The user's innermost Python line or, if the program is an installed package, that one's."""
    lines = [frame for frame in frames if is_python(frame)]
    written = [frame for frame in lines if not _PYTHON_PLUMBING.search(frame.file or "")]
    # A command that pip installed has no suffix, and only calls its package.
    own = [f for f in written if (f.file or "").endswith(".py") and not _is_installed(f.file)]
    return next(iter(own or written or lines), None)


def _python_path(frames: list[Frame], line: Frame, executable: str) -> CallPath:
    """Return a Python line's path, with the owner and MPI call of the native frames in it."""
    called = _called_from_python(frames)
    path = call_path(called, executable)
    site = _where(line)
    own = (
        f for f in called if f.line and not (_owner(f) or _is_header(f) or _is_installed(f.module))
    )
    if extension := next(own, None):
        site = f"{_where(extension)}, under {site.removeprefix('at ')}"
    if path.owner not in (APPLICATION, RUNTIME):
        return path._replace(site=site)
    inner = [frame.function for frame in frames[: frames.index(line)] if is_python(frame)]
    origin = inner[-1] if inner and inner[-1] != _MODULE_BODY else None
    return CallPath(APPLICATION, origin, None, site)


def call_stack(path: CallPath, frames: list[Frame]) -> Phrase:
    return phrase("call-stack", owner=path.owner, frames=" < ".join(stack_lines(frames)))


def stack_lines(frames: list[Frame]) -> list[str]:
    """A line a frame, innermost first. Neighbours without a name in one file are told once."""
    words: list[str] = []
    if lines := [frame for frame in frames if is_python(frame)]:
        frames = _called_from_python(frames) + lines
    for frame in (each for each in frames if not _TRACER.search(each.module)):
        if (frame.function or "").startswith("__libc_start"):
            break
        file = posixpath.basename(frame.file or frame.module) or "?"
        place = f"{file}:{frame.line}" if frame.line else file
        word = f"{frame.function} ({place})" if frame.function else place
        if word not in words[-1:]:
            words.append(word)
    if len(words) > _SHOWN_FRAMES:
        words[_SHOWN_FRAMES // 2 : -_SHOWN_FRAMES // 2] = ["..."]
    return words


def _called_from_python(frames: list[Frame]) -> list[Frame]:
    """The native frames that the interpreter called, which are those before its own."""
    return list(takewhile(lambda f: not is_python(f) and not is_interpreter(f), frames))


def is_interpreter(frame: Frame) -> bool:
    by_name = (frame.function or "").startswith(("PyEval_", "_PyEval_"))
    return by_name or bool(_INTERPRETER.match(posixpath.basename(frame.module)))


def _is_installed(path: str | None) -> bool:
    return bool(_INSTALLED.search(path or ""))


def is_communication(module: str) -> bool:
    """Whether the file is part of MPI or of what lies under it."""
    return _owner(Frame(module)) not in (None, RUNTIME)


def _owner(frame: Frame) -> str | None:
    if _TRACER.search(frame.module):
        return RUNTIME
    file = posixpath.basename(frame.module)
    by_file = next((owner for owner, files, _ in _OWNERS if re.match(files, file)), None)
    by_name = (owner for owner, _, names in _OWNERS if re.match(names, frame.function or ""))
    return by_file or next(by_name, None)


def _mpi_call(frame: Frame, owner: str | None) -> str | None:
    found = _MPI_CALL.fullmatch(frame.function or "") if owner == MPI else None
    return f"MPI_{found[1].capitalize()}" if found else None


def _is_header(frame: Frame) -> bool:
    return bool(_SYSTEM_HEADER.search(frame.file or "")) or (frame.function or "").startswith(
        ("std::", "__gnu_cxx::")
    )


def _site(callers: list[Frame], executable: str) -> Frame | None:
    written = [frame for frame in callers if not _is_header(frame)]
    best = (frame for frame in written if frame.line or frame.module == executable)
    return next(best, written[0] if written else None)


def _where(frame: Frame) -> str:
    if frame.file:
        function = f" in {frame.function}" if frame.function not in (None, "", _MODULE_BODY) else ""
        return f"at {posixpath.basename(frame.file)}:{frame.line}{function}"
    place = f"{posixpath.basename(frame.module)}+{frame.address:#x}"
    return f"in {frame.function} ({place})" if frame.function else f"at {place}"
