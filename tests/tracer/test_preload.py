"""The preload library in real processes, as it is shipped and under the sanitizers."""

import errno
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from mpidoctor.errors import InputError
from mpidoctor.tracer.build import compile_library, tracer_library
from mpidoctor.tracer.tables import NATIVE_FILE_BYTES, read_trace
from tests.facilities import needs, programs
from tests.tracer.preload import MB, PROGRAMS, environment, functions, held_by, run, shared_library

# AddressSanitizer and ThreadSanitizer replace malloc themselves. Valgrind's tools stand in.
SANITIZERS = [
    "-fsanitize=undefined,bounds-strict",
    "-fno-sanitize-recover=all",
    "-fstack-protector-all",
    "-D_FORTIFY_SOURCE=2",
]


@pytest.fixture(scope="module", params=["shipped", "sanitized"])
def library(request, tmp_path_factory):
    if request.param == "shipped":
        return tracer_library()
    path = tmp_path_factory.mktemp("sanitized") / "tracer.so"
    compile_library([needs.program("gcc", "gcc")], path, SANITIZERS)
    return path


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return programs.build("tracer_heap", tmp_path_factory.mktemp("heap"), ["gcc", "-pthread"])


@pytest.mark.parametrize(
    ("size", "allocator"),
    [(size, "malloc") for size in (8, 100, 4096, 8192, 16384, 20000, 32768, MB, 30 * MB)]
    + [(4096, name) for name in ("calloc", "realloc", "posix_memalign", "aligned_alloc")]
    + [(4096, "memalign"), (4096, "valloc"), (MB, "realloc")],
)
def test_a_leak_is_measured_and_its_twin_is_not_blamed(library, program, tmp_path, size, allocator):
    (trace,) = run(library, tmp_path, program, "leak", size, allocator)
    (stack,) = held_by(trace, "leaky")
    assert functions(stack.frames)[:4] == ["take", "leaky", "leak", "main"]
    assert stack.kind == "heap"
    assert stack.live_bytes == pytest.approx(30 * MB, rel=0.1)
    assert stack.live_count == pytest.approx(30 * MB / size, rel=0.1)
    assert not held_by(trace, "tidy")
    assert not trace.dropped


@pytest.mark.parametrize("pause_us", [3000, 20000])
def test_the_data_and_an_even_history_survive_sigkill(library, program, tmp_path, pause_us):
    (trace,) = run(library, tmp_path, program, "killed", pause_us, status=-signal.SIGKILL)
    (stack,) = held_by(trace, "leaky")
    times, sizes = zip(*stack.history)
    assert stack.live_bytes == sizes[-1] == pytest.approx(30 * MB, rel=0.1)
    assert 24 <= len(times) <= 49
    assert times[:-1] == pytest.approx([times[0] * n for n in range(1, len(times))])
    assert times[-1] == trace.seconds
    assert list(sizes) == sorted(sizes)
    assert sizes[0] < sizes[-1]


def test_a_quiet_day_before_the_kill_shows_as_flat(program, tmp_path):
    run(tracer_library(), tmp_path, program, "killed", 0, status=-signal.SIGKILL)
    (path,) = tmp_path.iterdir()
    trace = read_trace(path, alive_at=time.time() + 86_400)
    (stack,) = held_by(trace, "leaky")
    assert trace.seconds >= 86_400
    assert 24 <= len(stack.history) <= 49
    assert {size for _, size in stack.history} == {stack.live_bytes}


def test_the_file_names_its_process(program, tmp_path):
    variables = {"SLURMD_NODENAME": "n7", "PMI_RANK": "3", "SLURM_PROCID": "0"}
    (trace,) = run(tracer_library(), tmp_path, program, "leak", MB, "malloc", **variables)
    assert (trace.node, trace.rank, trace.executable) == ("n7", 3, str(program))
    status = (tmp_path / f"{socket.gethostname()}-{trace.pid}.trace").stat()
    assert (status.st_mode & 0o777, status.st_size) == (0o600, NATIVE_FILE_BYTES)
    assert status.st_blocks * 512 >= NATIVE_FILE_BYTES


@pytest.mark.parametrize("forks", [0, 30])
def test_threads_that_free_each_others_blocks(library, program, tmp_path, forks):
    (trace,) = run(library, tmp_path, program, "threads", forks)
    (stack,) = held_by(trace, "leaky")
    assert stack.live_bytes == pytest.approx(64 * MB, rel=0.1)
    assert sum(other.live_bytes for other in trace.stacks) - stack.live_bytes < MB


@pytest.mark.parametrize("with_handlers", [1, 0])
def test_a_child_leaves_its_parents_file_alone(library, program, tmp_path, with_handlers):
    (trace,) = run(library, tmp_path, program, "fork", with_handlers)
    assert [stack.live_bytes for stack in held_by(trace, "take")] == [30 * MB]


def test_failed_allocations_keep_their_errno(library, program, tmp_path):
    (trace,) = run(library, tmp_path, program, "refused")
    assert {f.call: (f.errno, f.count, f.arguments["length"]) for f in trace.failures} == {
        "malloc": (errno.ENOMEM, 3, 2**60),
        "realloc": (errno.ENOMEM, 1, 2**60),
        "calloc": (errno.ENOMEM, 1, 2**64 - 1),
        "posix_memalign": (errno.EINVAL, 1, 10),
        "mmap": (errno.EBADF, 1, 4096),
    }
    assert {functions(failure.frames)[0] for failure in trace.failures} == {"refused"}
    assert [stack.live_bytes for stack in held_by(trace, "take")] == [30 * MB]


def test_mappings_are_followed_through_cuts_and_moves(library, program, tmp_path):
    (trace,) = run(library, tmp_path, program, "maps")
    (stack,) = held_by(trace, "maps")
    assert trace.sees_mmap
    assert (stack.kind, stack.live_bytes, stack.live_count) == ("mmap", 54 << 20, 3)
    assert stack.peak_bytes == 64 << 20


def test_a_late_leak_finds_room_in_a_full_table(library, program, tmp_path):
    (trace,) = run(library, tmp_path, program, "crowd")
    largest = max(trace.stacks, key=lambda stack: stack.live_bytes)
    assert largest.live_bytes == pytest.approx(2048 * 20000, rel=0.1)
    assert trace.dropped > 3000


def test_plugins_that_share_an_address_are_told_apart(library, program, tmp_path):
    source = "#include <stdlib.h>\nvoid *kept; void run(void) { kept = malloc(9000000); }"
    first = shared_library(tmp_path / "first.so", "-xc", "-", source=source)
    second = shutil.copy(first, tmp_path / "second.so")
    (trace,) = run(library, tmp_path, program, "plugins", first, second)
    owners = [stack.frames[0][0] for stack in trace.stacks if stack.live_bytes == 9 * MB]
    assert owners == [str(first), str(second)]


@pytest.mark.parametrize("name", ["libibverbs.so.1", "libibverbs-bundled.so"])
def test_verbs_loaded_late_and_locally(library, program, tmp_path, name):
    source, versions = PROGRAMS / "tracer_verbs.c", tmp_path / "versions"
    versions.write_text("IBVERBS_1.1 { global: *; };")
    options = ["-DDRIVER", f"-Wl,-soname,{name},--version-script={versions}"]
    driver = shared_library(tmp_path / name, source, *options)
    provider = shared_library(tmp_path / "provider.so", source, driver, f"-Wl,-rpath,{tmp_path}")
    (trace,) = run(library, tmp_path, program, "plugins", provider)
    pinned = [stack for stack in trace.stacks if stack.kind == "pinned"]
    assert [(stack.live_bytes, stack.live_count) for stack in pinned] == [
        (1001 * 1000, 1000),
        (2002, 1),
        (3003, 1),
        (4004, 1),
        (0, 0),
        (6006, 1),
    ]
    assert {functions(stack.frames)[0] for stack in pinned} == {"registrations"}
    assert trace.objects == {"qp": 2, "cq": 1, "srq": 1}
    queue = {"qp_type": 4, "max_send_wr": 5000, "max_recv_wr": 20, "max_inline_data": 64}
    assert {f.call: (f.errno, f.arguments) for f in trace.failures} == {
        "ibv_open_device": (errno.EACCES, {}),
        "ibv_alloc_pd": (0, {}),
        "ibv_dereg_mr": (errno.EBUSY, {}),
        "ibv_reg_mr": (errno.EFAULT, {"length": 777, "access": 1}),
        "ibv_modify_qp": (errno.EPERM, {"mask": 65, "qp_state": 1, "qkey": 0x80000001}),
        "ibv_create_qp_ex": (errno.EINVAL, queue),
        "ibv_create_cq": (errno.EINVAL, {"cqe": 9000}),
        "ibv_create_srq_ex": (errno.ENOSPC, {"max_wr": 30, "max_sge": 2}),
    }


def test_shells_and_short_programs_leave_nothing(library, tmp_path):
    script = f"ls / | sort; {sys.executable} -ISc pass"
    assert run(library, tmp_path, "bash", "-c", script) == []


@pytest.mark.parametrize("folder", ["", "/nonexistent", "/" + "long" * 2000])
def test_the_program_runs_without_a_usable_folder(library, program, tmp_path, folder):
    assert run(library, tmp_path, program, "refused", MPIDOCTOR_TRACE_DIR=folder) == []


def test_the_program_runs_under_a_file_size_limit(library, program, tmp_path):
    subprocess.run(
        [program, "refused"],
        env=environment(library, tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        check=True,
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("tool", "mode"), [("memcheck", "crowd"), ("helgrind", "brief-threads")])
def test_under_valgrind(program, tmp_path, tool, mode):
    valgrind = [needs.program("valgrind", "valgrind"), "-q", f"--tool={tool}"]
    # Valgrind then replaces libc's allocator only, beneath ours.
    valgrind.append("--soname-synonyms=somalloc=nouserintercepts")
    if tool == "helgrind":
        # It takes a relaxed atomic load for a race. The lock's use and order are still checked.
        rules = tmp_path / "atomics.supp"
        rules.write_text(
            "".join(
                f"{{\natomic\nHelgrind:Race\nfun:{name}\n}}\n"
                for name in ("may_be_ours", "count_in_filter")
            )
        )
        valgrind.append(f"--suppressions={rules}")
    library = tmp_path / "tracer.so"
    compile_library(["gcc"], library, ["-g"])
    traces = run(library, tmp_path, *valgrind, program, mode)
    assert any(stack.live_bytes > 30 * MB for trace in traces for stack in trace.stacks)


def test_a_file_can_be_read_while_it_is_written(program, tmp_path):
    job = subprocess.Popen([program, "endless"], env=environment(tracer_library(), tmp_path))
    try:
        while not (paths := list(tmp_path.glob("*.trace"))):
            assert job.poll() is None
        for _ in range(30):
            for stack in read_trace(paths[0]).stacks:
                assert stack.history == sorted(stack.history, key=lambda point: point[0])
                assert stack.live_bytes <= stack.peak_bytes
    finally:
        job.kill()
        job.wait()


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[:-1],
        lambda whole: whole + b"x",
        lambda whole: b"MPIDTRC0" + whole[8:],
        lambda whole: whole[:8] + bytes(len(whole) - 8),
        lambda whole: whole[:64] + b"\xff" * (len(whole) - 64),
    ],
)
def test_a_damaged_file_is_refused(program, tmp_path, damage):
    run(tracer_library(), tmp_path, program, "refused")
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=path.name):
        read_trace(path)


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "absent"):
        with pytest.raises(InputError):
            read_trace(path)
