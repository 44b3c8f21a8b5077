"""Compiling and caching the preload library."""

import subprocess
import sys

import pytest

from mpidoctor.tracer.build import TracerBuildError, compile_library, tracer_library
from tests.facilities import needs, programs
from tests.tracer.preload import MB, held_by, run

WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wformat=2", "-Werror"]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CC", raising=False)


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_it_compiles_without_warnings_and_works(tmp_path, compiler):
    library = tmp_path / "tracer.so"
    compile_library([needs.program(compiler, compiler)], library, WARNINGS)
    program = programs.build("tracer_heap", tmp_path, ["gcc", "-pthread"])
    (trace,) = run(library, tmp_path, program, "leak", MB, "malloc")
    assert [stack.live_bytes for stack in held_by(trace, "leaky")] == [30 * MB]
    assert trace.sees_mmap
    needed = subprocess.check_output(["readelf", "-d", library], text=True)
    assert "libgcc_s" not in needed
    assert "verbs" not in needed


def test_ranks_that_start_together_compile_once(tmp_path, monkeypatch):
    calls = tmp_path / "calls"
    monkeypatch.setenv("CC", script(tmp_path / "counting", f'echo >>{calls}; exec gcc "$@"'))
    code = "from mpidoctor.tracer.build import tracer_library; print(tracer_library())"
    ranks = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
        for _ in range(6)
    ]
    assert {rank.communicate()[0] for rank in ranks} == {f"{tracer_library()}\n"}
    assert calls.read_text() == "\n"


@pytest.mark.parametrize("cache", ["/dev/null/cache", "with space"])
def test_an_unusable_cache_gives_way_to_the_fallback(tmp_path, monkeypatch, cache):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
    with pytest.raises(TracerBuildError, match="cannot store"):
        tracer_library()
    assert tracer_library(tmp_path / "record").parent == tmp_path / "record"


def test_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TracerBuildError, match="no C compiler"):
        tracer_library()


def test_a_failing_compiler_gives_one_line_and_leaves_no_library(tmp_path, monkeypatch):
    body = "echo In heap.c:; echo 'error: no licence'; echo more; exit 1"
    monkeypatch.setenv("CC", script(tmp_path / "broken", body))
    with pytest.raises(TracerBuildError, match=r"tracer: error: no licence\Z"):
        tracer_library()
    assert not list(tmp_path.rglob("*.so*"))
