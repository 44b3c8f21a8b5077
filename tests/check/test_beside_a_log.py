"""A check is made apart from the job, so it may be of the wrong machine or software."""

import pytest

from mpidoctor import explain, explain_text
from mpidoctor.probe.records.node import UNLIMITED, Limit
from mpidoctor.probe.records.rdma import Rdma
from mpidoctor.probe.records.stack import Mpi, Stack, Ucx
from mpidoctor.record import store
from tests.check.nodes import judged, node, record_of
from tests.support import causes, note_ids, ruled_out

MMAP = "rcache.c:248 UCX ERROR mmap(size=151552) failed: Cannot allocate memory\n"
MPICH = Stack(mpi=Mpi(product="mpich", version="4.0.2"), ucx=Ucx(version="1.13.1"))


@pytest.fixture
def beside(tmp_path):
    def judge(text, checked, **submission):
        (tmp_path / "nodes").mkdir()
        store.save_record(tmp_path / "nodes", record_of([checked], **submission), b"")
        (tmp_path / "log").write_text(text)
        return explain(tmp_path / "log", tmp_path / "nodes")

    return judge


@pytest.mark.parametrize(
    ("stated", "stack"),
    [
        ("# Library version: 1.18.0", {"ucx": "1.18.0"}),
        ("Open MPI v4.1.4", {"openmpi": "4.1.4", "ucx": "1.20"}),
        ("MVAPICH2 Version: 2.3", {"mvapich": "2.3", "ucx": "1.20"}),
    ],
)
def test_the_logs_versions_beat_those_of_another_installation(beside, stated, stack):
    text = f"{stated}\n{MMAP if 'Library' not in stated else MMAP.replace('248', '1')}"
    diagnosis = beside(text, node(stack=MPICH), launcher="hydra")
    assert (diagnosis.stack, "evidence-conflict" in note_ids(diagnosis)) == (stack, True)


def test_a_version_that_is_only_inferred_says_so_and_gives_way(beside):
    assert note_ids(explain_text(MMAP)) == ["version-inferred"]
    diagnosis = beside(MMAP, node(stack=MPICH), launcher="hydra")
    assert (diagnosis.stack["ucx"], note_ids(diagnosis)) == ("1.13.1", [])


def test_a_login_node_rules_nothing_out(beside):
    diagnosis = beside(MMAP, node(), host="n1", is_outside_allocation=True)
    assert {"address-space-limit", "overcommit-limit"} <= set(causes(diagnosis))


def test_a_check_without_a_launcher_says_what_it_rests_on(beside):
    diagnosis = beside(MMAP, node(), host="n1")
    assert "overcommit-limit" in ruled_out(diagnosis)
    assert "no-launcher" in note_ids(diagnosis)


def test_other_nodes_lack_of_gpus_rules_nothing_out(beside):
    text = "[gpu07:11] cuMemHostRegister failed: out of memory\n"
    text += "[gpu07:11:0] ib_md.c:1 UCX ERROR ibv_reg_mr(length=8) failed: Bad address\n"
    diagnosis = beside(text, node(rdma=Rdma(gpus={})), launcher="srun")
    assert "gpu-registration" in causes(diagnosis)


@pytest.mark.parametrize(("first", "blamed"), [(32, "docker container"), (UNLIMITED, "a script")])
def test_a_container_is_blamed_only_for_its_own_limit(first, blamed):
    low, own = {"open_files": Limit(32, 32)}, {"open_files": Limit(first, first)}
    diagnosis = judged([node(container="docker", limits=low, container_limits=own)])
    assert blamed in diagnosis.findings[0].summary
