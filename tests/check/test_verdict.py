import pytest

import mpidoctor
from mpidoctor.probe.records.node import UNLIMITED, CgroupLimit, Limit, Space
from mpidoctor.record import store
from tests.check.nodes import GIB, judged, node, record_of
from tests.explain.test_reasoning import PAGE_TABLE
from tests.support import causes, note_ids, ruled_out

LOW = 64 << 10


def test_a_healthy_node_has_no_finding_and_no_note():
    diagnosis = judged([node()])
    assert (diagnosis.findings, diagnosis.notes) == ([], [])


@pytest.mark.parametrize(
    ("changes", "cause", "confidence"),
    [
        ({"shared_memory": Space("/dev/shm", 64 << 20, 64 << 20)}, "shm-space", "confirmed"),
        ({"temporary": Space("/tmp", error="Read-only file system")}, "shm-space", "confirmed"),
        ({"limits": {"open_files": Limit(32, 32)}}, "open-files-limit", "likely"),
        ({"limits": {"address_space": Limit(100 << 20, -1)}}, "address-space-limit", "likely"),
        ({"cgroups": [CgroupLimit("pids", "/job", 100, 20)]}, "process-limit", "likely"),
        ({"cgroups": [CgroupLimit("memory", "/job", GIB, 0)]}, "out-of-memory", "likely"),
        (
            {"sysctl": {"vm.overcommit_memory": 2}, "memory": {"Committed_AS": 95 * GIB}},
            "overcommit-limit",
            "confirmed",
        ),
    ],
)
def test_the_odd_node_is_named_alone(changes, cause, confidence):
    nodes = [node(f"n{i:02}", **(changes if i == 7 else {})) for i in range(20)]
    (finding,) = judged(nodes).findings
    assert (finding.cause, finding.confidence, finding.nodes) == (cause, confidence, "n07")


def test_equal_nodes_fold_and_a_difference_is_noted():
    diagnosis = judged([node(f"n{i}", kernel="4.18" if i == 9 else "5.14") for i in range(1, 10)])
    assert [group.nodes for group in diagnosis.node_groups] == ["n[1-8]", "n9"]
    (note,) = diagnosis.notes
    assert (note.id, note.nodes, "4.18" in note.text) == ("odd-node", "n9", True)


@pytest.mark.parametrize(
    ("limit", "changes", "submission", "origin", "cure"),
    [
        (Limit(LOW, UNLIMITED), {}, {"launcher": "srun"}, "propagated", "--propagate"),
        (
            Limit(LOW, UNLIMITED),
            {},
            {"launcher": "srun", "slurm": {"PropagateResourceLimitsExcept": "MEMLOCK"}},
            "soft limit",
            "ulimit -l",
        ),
        (Limit(LOW, LOW), {}, {"launcher": "srun"}, "slurmd", "LimitMEMLOCK=infinity"),
        (Limit(LOW, LOW), {"container": "docker"}, {}, "container", "--ulimit memlock=-1"),
        (Limit(LOW, LOW), {}, {"launcher": "hydra", "host": "login"}, "daemon", "limits.d"),
    ],
)
def test_a_low_limit_comes_with_its_origin_and_cure(limit, changes, submission, origin, cure):
    from mpidoctor.probe.records.rdma import Rdma

    low = node(limits={"memlock": limit}, rdma=Rdma(), **changes)
    diagnosis = judged([low], limits={"memlock": Limit(LOW, UNLIMITED)}, **submission)
    assert diagnosis.findings == []
    (note,) = diagnosis.notes
    assert origin in note.text
    assert cure in note.evidence[0].text


def joined(tmp_path, log, nodes, silent=()):
    record = record_of(nodes)
    record.manifest.silent_nodes = dict.fromkeys(silent, "it hung")
    store.save_record(tmp_path, record, b"")
    (tmp_path / "job.txt").write_text(log)
    return mpidoctor.explain(tmp_path / "job.txt", tmp_path)


def test_a_check_rules_out_a_logs_candidates(tmp_path):
    diagnosis = joined(tmp_path, PAGE_TABLE, [node()])
    assert causes(diagnosis) == ["map-count-limit"]
    assert diagnosis.findings[0].confidence != "confirmed"
    assert {"address-space-limit", "overcommit-limit"} <= set(ruled_out(diagnosis))


def test_a_check_confirms_a_logs_candidate(tmp_path):
    full = node(sysctl={"vm.overcommit_memory": 2}, memory={"Committed_AS": 96 * GIB})
    (finding,) = joined(tmp_path, PAGE_TABLE, [full]).findings
    assert (finding.cause, finding.confidence) == ("overcommit-limit", "confirmed")
    assert any(evidence.line == 1 for evidence in finding.evidence)


def test_a_check_of_other_nodes_rules_nothing_out(tmp_path):
    diagnosis = joined(tmp_path, f"[n77:123:0] {PAGE_TABLE}", [node("login1")])
    assert len(diagnosis.findings) == 3
    assert "nodes-unchecked" in note_ids(diagnosis)


def test_nor_does_one_that_missed_a_node(tmp_path):
    assert len(joined(tmp_path, PAGE_TABLE, [node()], silent=["n2"]).findings) == 3


def test_a_clear_log_is_not_overruled_by_a_later_check(tmp_path):
    diagnosis = joined(tmp_path, "Read -1, expected 4096, errno = 1\n", [node()])
    assert causes(diagnosis)[0] == "cma-denied"
    assert "evidence-conflict" in note_ids(diagnosis)
