"""The wrappers of MPI calls: each reaches what it would have reached, and is recorded once."""

import os
import re
import subprocess

import pytest

from mpidoctor.errors import InputError
from mpidoctor.tracer.build import SOURCES, tracer_library
from mpidoctor.tracer.call_tables import FILE_BYTES, read_calls
from mpidoctor.tracer.tables import read_trace
from tests.live.conftest import mpich, openmpi
from tests.tracer.preload import environment

__all__ = ["mpich", "openmpi"]

# What each letter of mpi_functions.h must stand for in mpi.h.
PARAMETERS = {
    "dyb": r"int dest",
    "sp": r"int source",
    "n": r"(int|MPI_Count) (send)?count",
    "t": r"int (send)?tag",
    "u": r"int (recv)?tag",
    "c": r"MPI_Comm (comm|comm_old|local_comm)",
    "r": r"int root",
    "k": r"int (in)?count",
    "aqP": r"MPI_Request (\*request|array_of_requests\[\])",
    "f": r"int \*flag",
    "i": r"int \*indx",
    "o": r"int \*outcount",
    "x": r"int array_of_indices\[\]",
    "CDX": r"MPI_Comm \*\w+",
    "T": r"MPI_Datatype \*\w+",
    "W": r"MPI_Win \*win",
}
PROBES = """
#include <dlfcn.h>
#include <stdio.h>
int MPI_Init() __attribute__((weak)), MPI_Finalize() __attribute__((weak));
int PMPI_Barrier() __attribute__((weak));
int main(void) {
    void *self = dlopen(0, RTLD_NOW);
    printf("%d %d %d", !!MPI_Init, !!MPI_Finalize, !!PMPI_Barrier);
    printf(" %d %d\\n", !!dlsym(RTLD_DEFAULT, "MPI_Send"), !!dlsym(self, "MPI_Wait"));
}
"""
LOADER = """
#include <dlfcn.h>
int main(int count, char **paths) {
    for (int i = 1; i < count; i++) ((void (*)(void))dlsym(dlopen(paths[i], RTLD_NOW), "run"))();
}
"""
# As mpi4py's wheels do, which are built for several versions of MPI.
CHOOSER = """
#include <mpi.h>
#include <stdio.h>
int MPI_Bcast_c(void *, MPI_Count, MPI_Datatype, int, MPI_Comm) __attribute__((weak));
void run(void) {
    int major, minor;
    MPI_Init(0, 0), MPI_Get_version(&major, &minor);
    printf("large %d, gives %d\\n", !!MPI_Bcast_c, MPI_Bcast_c
        ? MPI_Bcast_c(&major, 1, MPI_INT, 0, MPI_COMM_WORLD)
        : MPI_Bcast(&major, 1, MPI_INT, 0, MPI_COMM_WORLD));
    MPI_Barrier(MPI_COMM_WORLD);
}
"""
STAND_IN = """
int PMPI_Comm_rank(int comm, int *rank) { return *rank = 0; }
int MPI_Barrier(int comm) { return comm + 1; }
"""
USES_STAND_IN = """
int MPI_Barrier(int), printf(const char *, ...);
void run(void) { printf("serial %d\\n", MPI_Barrier(41)); }
"""
TOOL = """
#include <mpi.h>
#include <stdio.h>
int MPI_Barrier(MPI_Comm comm) { return puts("tool"), PMPI_Barrier(comm); }
"""
BARRIERS = """
#include <mpi.h>
int main(void) { MPI_Init(0, 0), MPI_Barrier(MPI_COMM_WORLD); return MPI_Finalize(); }
"""
BAD_ARGUMENTS = """
#include <mpi.h>
#include <stdio.h>
#define SHOW(call) MPI_Error_class(call, &class), printf("%d\\n", class)
int main(void) {
    int class;
    MPI_Comm copy, none = MPI_COMM_NULL;
    MPI_Init(0, 0);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &copy);
    SHOW(MPI_Send(&class, 1, MPI_INT, 5, 0, copy));
    SHOW(MPI_Send(&class, 1, MPI_INT, 0, -5, copy));
    SHOW(MPI_Irecv(&class, 1, MPI_INT, 0, 0, copy, NULL));
    SHOW(MPI_Bcast(&class, 1, MPI_INT, 9, copy));
    SHOW(MPI_Barrier(none));
    SHOW(MPI_Waitall(2, NULL, MPI_STATUSES_IGNORE));
    SHOW(MPI_Comm_dup(none, &copy));
    SHOW(MPI_Comm_free(&none));
    return MPI_Finalize();
}
"""
THREADS = """
#include <mpi.h>
#include <pthread.h>
static void *exchange(void *own) {
    MPI_Request two[2];
    for (int i = 0, in, tag = (long)own; i < 500; i++) {
        MPI_Irecv(&in, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &two[0]);
        MPI_Isend(&i, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &two[1]);
        MPI_Waitall(2, two, MPI_STATUSES_IGNORE);
    }
    return 0;
}
int main(void) {
    pthread_t threads[4];
    int level;
    MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &level);
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], 0, exchange, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
    return MPI_Finalize();
}
"""
SHARED = ["-shared", "-fPIC"]


@pytest.fixture
def build(tmp_path):
    def compiled(compiler, name, source, *options):
        command = [compiler, "-xc", "-", "-xnone", "-o", tmp_path / name, *options]
        subprocess.run(command, input=source, text=True, check=True)
        return tmp_path / name

    return compiled


@pytest.fixture
def same(tmp_path):
    """The output of one process, which the tracer must not change, and its tables of calls."""

    def compare(*command, preload=""):
        bare = {**os.environ, "OMPI_MCA_ess_singleton_isolated": "1", "LD_PRELOAD": str(preload)}
        traced = {**environment("", tmp_path), **bare}
        traced["LD_PRELOAD"] = f"{tracer_library()} {preload}"
        outputs = [
            subprocess.check_output(command, env=each, text=True, timeout=120)
            for each in (bare, traced)
        ]
        assert outputs[0] == outputs[1]
        return outputs[0], [table_at(path) for path in tmp_path.glob("*.calls")]

    return compare


def table_at(path):
    return read_calls(path, read_trace(path.with_suffix(".trace")), {})


def functions(table):
    return [call.function for call in table.calls.recent]


def test_the_list_of_functions_agrees_with_the_header(mpich):
    command = [mpich.mpicc, "-E", "-P", "-xc", "-"]
    header = subprocess.check_output(command, input="#include <mpi.h>", text=True)
    declared = dict(re.findall(r"int MPI_(\w+)\(([^;]*?)\)\s*(?:__attribute__|;)", header))
    listed = re.findall(
        r'(?m)^(\w+)\((\w+), (\d+), \w+, "(.*)"\)', (SOURCES / "mpi_functions.h").read_text()
    )
    assert len(listed) > 100
    for form, name, count, letters in listed:
        for symbol in [name, f"{name}_c"][: 1 + (form == "LARGE_TOO")]:
            parameters = [x.strip() for x in declared[symbol].split(",") if x != "void"]
            assert len(parameters) == int(count) == len(letters), symbol
            for letter, parameter in zip(letters, parameters):
                pattern = next((x for keys, x in PARAMETERS.items() if letter in keys), ".*")
                assert re.fullmatch(pattern, parameter), symbol


def test_a_process_without_mpi_finds_none(build, same):
    probes = build("cc", "probes", PROBES, "-D_GNU_SOURCE", "-ldl")
    assert same(probes) == ("0 0 0 0 0\n", [])


@pytest.mark.parametrize(("stack", "has_large"), [("openmpi", 0), ("mpich", 1)])
def test_modules_that_are_loaded_locally_keep_their_own_mpi(request, build, same, stack, has_large):
    stand_in = build("cc", "libmpiseq.so", STAND_IN, *SHARED)
    serial = build("cc", "serial.so", USES_STAND_IN, *SHARED, stand_in)
    parallel = build(request.getfixturevalue(stack).mpicc, "parallel.so", CHOOSER, *SHARED)
    output, [table] = same(build("cc", "loader", LOADER, "-ldl"), serial, parallel, serial)
    assert output == f"serial 42\nlarge {has_large}, gives 0\nserial 42\n"
    assert functions(table) == ["MPI_Bcast", "MPI_Barrier"]


@pytest.mark.parametrize("is_linked", [True, False])
def test_another_tool_still_works_and_a_call_counts_once(mpich, build, same, is_linked):
    program = build(mpich.mpicc, "app", TOOL * is_linked + BARRIERS)
    tool = "" if is_linked else build(mpich.mpicc, "tool.so", TOOL, *SHARED)
    output, [table] = same(program, preload=tool)
    assert output == "tool\n"
    assert functions(table) == ["MPI_Barrier", "MPI_Finalize"]
    assert not table.calls.recent[0].is_opaque


@pytest.mark.parametrize("stack", ["openmpi", "mpich"])
def test_bad_arguments_fail_as_they_would(request, build, same, stack):
    output, [table] = same(build(request.getfixturevalue(stack).mpicc, "app", BAD_ARGUMENTS))
    assert len(output.split()) == 8
    assert "0" not in output.split()
    assert table.channels == {}


def test_threads_are_counted_together(openmpi, build, same):
    _, [table] = same(build(openmpi.mpicc, "app", THREADS, "-pthread"))
    assert table.calls.calls_from_threads
    assert [each.sent for each in table.channels.values()] == [500] * 4


def test_a_damaged_table_is_refused(mpich, build, same, tmp_path):
    same(build(mpich.mpicc, "app", BARRIERS))
    [path] = tmp_path.glob("*.calls")
    whole = path.read_bytes()
    for content in (
        b"",
        whole[:-1],
        whole[:8].ljust(FILE_BYTES, b"\xfe"),
        whole[:64].ljust(FILE_BYTES, b"z"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match="table"):
            table_at(path)
