"""mlx5's DEVX objects, against a stand-in libmlx5, and verbs calls that go past the tracer."""

import errno

import pytest

from mpidoctor.tracer.build import tracer_library
from tests.facilities import programs
from tests.support import explained, mpidoctor, notes_named
from tests.tracer.preload import PROGRAMS, run, shared_library


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devx")
    driver = shared_library(folder / "libmlx5.so.1", PROGRAMS / "tracer_devx.c", "-DDRIVER")
    compiler = ["gcc", "-Wl,--no-as-needed", driver]
    return programs.build("tracer_devx", folder, compiler)


def test_objects_are_counted_by_their_opcodes(program, tmp_path):
    (trace,) = run(tracer_library(), tmp_path, program)
    assert trace.objects == {"qp": 4, "cq": 2, "srq": 2, "key": 3}
    refused = {"opcode": 0x500, "status": 0xF, "syndrome": 0x123456}
    assert {each.call: (each.errno, each.arguments) for each in trace.failures} == {
        "mlx5dv_devx_obj_create": (errno.EREMOTEIO, refused),
        "mlx5dv_devx_obj_modify": (errno.EINVAL, {"opcode": 0x503}),
    }


def test_the_summary_says_whose_objects_it_lacks(program, tmp_path):
    nccl = shared_library(tmp_path / "libnccl.so.2", "-x", "c", "/dev/null")
    done = mpidoctor("wrap", "--trace", "--out", tmp_path / "record", "--", program, nccl)
    assert done.returncode == 0
    (summary,) = notes_named(explained(tmp_path / "record"), "trace-summary")
    assert "4 QPs, 2 CQs, 2 SRQs, 3 memory keys" in summary["text"]
    assert "cannot see the queues and registrations of libnccl.so.2" in summary["text"]
