"""PBS and Torque, on a qstat that prints as src/cmds/qstat.c of each does."""

import json
import textwrap
import time

import pytest

from mpidoctor.record.submission import Submission
from mpidoctor.schedulers import known
from tests.batch.reading import GIB, first_command, notes, outcome
from tests.support import found

JOB = {
    "job_state": "F",
    "exec_host": "n1/0*8+n2/0*8",
    "Resource_List.mem": "32gb",
    "Resource_List.select": "2:ncpus=8:mpiprocs=8:mem=16gb",
    "Resource_List.walltime": "01:00:00",
    "resources_used.mem": "2097152kb",
    "resources_used.walltime": "00:10:00",
}
OF_TORQUE = {
    "job_state": "C",
    "exec_host": "n1/0-7",
    "Resource_List.nodes": "1:ppn=8",
    "Resource_List.walltime": "01:00:00",
    "Resource_List.mem": "4gb",
    "Resource_List.vmem": "8gb",
}
OOM, VIRTUAL = ("out-of-memory", "confirmed"), ("address-space-limit", "confirmed")


def shown(fields, name="41.server"):
    lines = (
        "\n\t".join(textwrap.wrap(f"{k} = {v}", 40, drop_whitespace=False))
        for k, v in fields.items()
    )
    return f"Job Id: {name}\n" + "".join(f"    {line}\n" for line in lines) + "\n"


@pytest.fixture
def pbs(stand_in):
    return lambda text, asked="'-x -f -t 41'*": stand_in(
        "qstat", {"--version": "pbs_version = 23.06.06\n", asked: text}
    )


@pytest.fixture
def torque(stand_in):
    return lambda text: stand_in("qstat", {"--version": "Version: 6.1.3\n", "'-f -t 41'*": text})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"Exit_status": 0}, False),
        ({"Exit_status": 1}, True),
        ({"job_state": "R"}, None),
        ({"Exit_status": -27}, OOM),
        ({"Exit_status": -26}, VIRTUAL),
        ({"Exit_status": -29}, "time-limit"),
        ({"Exit_status": 271, "resources_used.walltime": "01:00:31"}, "time-limit"),
        ({"Exit_status": 271, "substate": 91}, "job-cancelled"),
        ({"substate": 91}, "job-cancelled"),
        ({"Exit_status": -14}, "node-failure"),
        # Where mem is not enforced, a job may hold more and fail for its own reasons.
        ({"Exit_status": 1, "resources_used.mem": "40gb"}, True),
    ],
)
def test_how_a_pbs_job_ended(pbs, explain, fields, expected):
    pbs(shown(JOB | fields))
    assert outcome(explain("41")) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"exit_status": 0}, False),
        ({"exit_status": -10, "resources_used.mem": "4200000kb"}, OOM),
        ({"exit_status": -10, "resources_used.vmem": "8400000kb"}, VIRTUAL),
        ({"exit_status": -10}, True),
        ({"exit_status": -11}, "time-limit"),
        ({"exit_status": 271}, "job-cancelled"),
    ],
)
def test_how_a_torque_job_ended(torque, explain, fields, expected):
    torque(shown(OF_TORQUE | fields))
    assert outcome(explain("41.server.example.org")) == expected


@pytest.mark.parametrize(
    ("select", "line"),
    [
        ("2:ncpus=8:mpiprocs=8:mem=16gb", "select=2:ncpus=8:mpiprocs=8:mem=32gb"),
        ("1:mem=1gb+1:pmem=1gb:mem=16gb:host=n2", "select=1:mem=1gb+1:pmem=1gb:mem=32gb"),
        ("2:ncpus=8", "mem=64gb"),
    ],
)
def test_a_larger_request_keeps_the_jobs_form(pbs, explain, select, line):
    pbs(shown(JOB | {"Exit_status": -27, "Resource_List.select": select}))
    document = explain("41")
    assert first_command(document) == f"#PBS -l {line}"
    assert document["findings"][0]["values"]["limit_bytes"] == 16 * GIB


def test_chunks_that_share_a_node_add_up(pbs, explain):
    fields = {"Exit_status": 0, "exec_host": "n1/0+n1/1", "Resource_List.select": "2:mem=16gb"}
    pbs(shown(JOB | fields))
    memory = explain("41")["memory"]
    assert (memory["requested_bytes_per_node"], memory["peak_bytes_per_node"]) == (
        32 * GIB,
        2 * GIB,
    )
    assert memory["directive"] == "#PBS -l select=2:mem=1250mb"


def test_a_total_over_nodes_is_no_nodes_peak(pbs, explain):
    pbs(shown(JOB | {"Exit_status": 0}))
    assert explain("41")["memory"] is None


@pytest.mark.parametrize(
    ("pvmem", "is_blamed"), [({"Resource_List.pvmem": "2gb"}, True), ({}, False)]
)
def test_a_refusal_in_the_output(pbs, explain, tmp_path, pvmem, is_blamed):
    path = tmp_path / "a folder" / "job.e41"
    path.parent.mkdir()
    path.write_text("terminate called after throwing an instance of 'std::bad_alloc'\n")
    pbs(shown(JOB | pvmem | {"Exit_status": 134, "Error_Path": f"login.example.org:{path}"}))
    document = explain("41")
    assert document["findings"]
    assert (outcome(document) == ("address-space-limit", "likely")) == is_blamed
    assert (first_command(document) == "#PBS -l pvmem=4100mb") == is_blamed


def test_an_array_by_its_number(pbs, explain):
    tasks = [shown(JOB | {"Exit_status": s}, f"41[{i}].server") for i, s in enumerate((0, -27, 0))]
    pbs(shown(JOB, "41[].server") + "".join(tasks), "'-x -f -t 41[]'")
    document = explain("41")
    assert outcome(document) == OOM
    assert "41[1] alone" in notes(document)


def test_a_server_without_history(pbs, explain):
    pbs(shown(JOB | {"job_state": "Q"}), "'-f -t 41'")
    assert "PBS says of job 41: pending" in notes(explain("41"))


@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("41", "job.e41"),
        ("41[2]", "job.o41.2"),
        ("41[2].s", "job.o41-2"),
        ("41", "41.s.example.ER"),
    ],
)
def test_a_forgotten_job_is_found_by_its_files(pbs, explain, tmp_path, job, name):
    pbs("", "nothing")
    (tmp_path / name).write_text("=>> PBS: job killed: walltime 3635 exceeded limit 3600\n")
    for other in ("job.o410", "job.o141", "input41.txt"):
        (tmp_path / other).write_text("=>> PBS: job killed: mem 9kb exceeded limit 8kb\n")
    assert outcome(explain(job)) == "time-limit"


@pytest.mark.parametrize(
    ("job", "words"), [("41", "PBS does not know it"), ("x;y", "not a PBS job id")]
)
def test_a_job_that_is_not_found(pbs, call, job, words):
    pbs("", "nothing")
    status, _, err = call("explain", "--job", job)
    assert (status, words in err, "Slurm" in err) == (2, True, False)


def test_watch_says_what_to_do_instead(pbs, call):
    pbs("")
    assert "watch --pid" in call("watch", "--job", "41")[2]


def test_inside_a_job(pbs, monkeypatch, tmp_path):
    pbs(shown(JOB | {"job_state": "R", "stime": time.ctime(time.time() - 1200)}))
    (tmp_path / "nodes").write_text("n1\nn1\nn2\nn2\n")
    monkeypatch.setenv("PBS_JOBID", "41.server")
    monkeypatch.setenv("PBS_NODEFILE", str(tmp_path / "nodes"))
    assert 2000 < known.seconds_left() <= 2400
    assert known.allocated_nodes() == 2
    allocation = known.with_configuration(Submission()).allocation
    assert allocation.resident_option.bytes_per_node == 16 * GIB
    # Slurm's plugins for PBS scripts set its variables too.
    monkeypatch.setenv("SLURM_JOB_ID", "41")
    assert known.with_configuration(Submission()).allocation is None
    assert known.seconds_left() is None


def test_inside_a_job_of_torque(torque, monkeypatch):
    torque(shown(OF_TORQUE | {"job_state": "R", "Walltime.Remaining": 77}))
    monkeypatch.setenv("PBS_JOBID", "41.server")
    monkeypatch.setenv("PBS_NUM_PPN", "8")
    assert known.seconds_left() == 77
    assert known.with_configuration(Submission()).allocation.scheduler == "torque"


@pytest.mark.parametrize(
    ("text", "pvmem", "used"),
    [
        ("MemoryError", "200gb", "1gb"),
        ("mmap of 4096 bytes failed: Cannot allocate memory", "8gb", "1gb"),
        ("[1] pgtable.c:75 UCX ERROR mmap(size=4096) failed: Cannot allocate memory", "8gb", "0kb"),
        ("ibv_reg_mr failed: Cannot allocate memory\nMemoryError", "2gb", "1gb"),
    ],
)
def test_a_limit_is_not_blamed_for_any_refusal(pbs, explain, tmp_path, text, pvmem, used):
    (tmp_path / "e").write_text(f"{text}\n")
    fields = {"Exit_status": 1, "Resource_List.pvmem": pvmem, "resources_used.vmem": used}
    pbs(shown(JOB | fields | {"Error_Path": f"login:{tmp_path}/e"}))
    assert ("address-space-limit", "likely") not in found(explain("41"))


def test_a_bundle_keeps_the_account(pbs, call):
    pbs(shown(JOB | {"Exit_status": -27}))
    call("report", "--job", "41", "--bundle", "b.tar.gz")
    document = json.loads(call("explain", "--json", "b.tar.gz")[1])
    assert first_command(document) == "#PBS -l select=2:ncpus=8:mpiprocs=8:mem=32gb"
