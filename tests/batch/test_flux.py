"""Flux, on a flux that answers and starts tasks as flux-core 0.88's source does."""

import json

import pytest

from mpidoctor.errors import InputError
from mpidoctor.experiment.scale import with_ranks
from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.typed_command import read_typed_command
from mpidoctor.schedulers import known
from tests.batch.reading import notes, outcome
from tests.check.test_command_line import read
from tests.support import explained, mpidoctor

VERSION = {"--version": "commands:    \t\t0.88.0\nlibflux-core:\t\t0.88.0\n"}
ID = "\u01922Ab3Cd4"
# It expands {{tags}} in a job's words, so ours must have none.
RUN_TWO = """shift; printf '%s\\n' "$@" >>words
while case $1 in -*) ;; *) false;; esac; do shift; done
for n in 0 1; do FLUX_TASK_RANK=$n FLUX_TASK_LOCAL_ID=$n FLUX_JOB_SIZE=2 "$@" & done; wait"""


@pytest.fixture(autouse=True)
def flux(stand_in):
    stand_in("flux", VERSION, otherwise=RUN_TWO)
    return lambda answers: stand_in("flux", VERSION | answers)


def listed(**fields):
    job = {"id": 1234, "jobid": ID, "state": "INACTIVE", "nodelist": "n[1-2]"}
    return json.dumps(job | {"exception": {"occurred": False}} | fields)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"result": "COMPLETED", "returncode": 0}, False),
        ({"result": "FAILED", "returncode": 1}, True),
        ({"state": "RUN"}, None),
        ({"result": "TIMEOUT", "exception": {"type": "timeout"}}, "time-limit"),
        ({"result": "CANCELED", "returncode": -128}, "job-cancelled"),
        ({"result": "FAILED", "exception": {"type": "node-failure"}}, "node-failure"),
    ],
)
def test_how_a_job_ended(flux, explain, fields, expected):
    flux({"'jobs --json '*": listed(**fields)})
    document = explain(ID)
    assert outcome(document) == expected
    assert f"Flux says of job {ID}" in notes(document)


@pytest.mark.parametrize("is_known", [True, False])
def test_the_output_of_a_batch_job(flux, explain, tmp_path, is_known):
    output = {"output": {"stdout": {"type": "file", "path": "flux-{{id}}.out"}}}
    jobspec = json.dumps({"attributes": {"system": {"shell": {"options": output}}}})
    job = listed(result="FAILED", cwd=str(tmp_path))
    flux({"jobs*": job, "*jobspec": jobspec} if is_known else {})
    text = "flux-shell[0]: ERROR: oom: Memory cgroup out of memory: killed 1 task on n1.\n"
    (tmp_path / f"flux-{ID}.out").write_text(text)
    finding = explain("f2Ab3Cd4")["findings"][0]
    assert finding["cause"] == "out-of-memory"
    assert finding["remedies"][0]["command"].startswith("flux batch")


@pytest.mark.parametrize(("own", "left"), [("100", 100), ("4294967295", 600), ("9000", 600)])
def test_inside_slurm_the_earlier_end_counts(flux, stand_in, monkeypatch, own, left):
    flux({"'job timeleft'": f"{own}\n", "'getattr size'": "2\n"})
    monkeypatch.setattr(known.Slurm, "seconds_left", lambda _: 600)
    for name, value in {
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NUM_NODES": "8",
        "FLUX_URI": "local:///x",
    }.items():
        monkeypatch.setenv(name, value)
    assert (known.seconds_left(), known.allocated_nodes()) == (left, 2)


def test_an_instance_inside_slurm_is_no_login_node(stand_in, monkeypatch, tmp_path):
    """Flux takes Slurm's variables away."""
    stand_in("sbatch", {})
    (tmp_path / "slurm.conf").touch()
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    assert known.is_outside_allocation()
    monkeypatch.setenv("FLUX_URI", "local:///x")
    assert not known.is_outside_allocation()


@pytest.mark.parametrize(
    ("text", "program", "ranks", "nodes"),
    [
        ("flux run -n4 -N 2 app -n 3 : x", "app -n 3 : x", 4, "2"),
        ("flux run -vlx -o pmi=simple --env=-* --rlimit memlock --ntasks=8 app", "app", 8, None),
        ("flux run -N2 --tasks-per-node 4 -- app", "app", None, "2"),
        ("flux run --site-option 3 -n 2 {} app", "app", 2, None),
    ],
)
def test_reading_a_line(text, program, ranks, nodes):
    line = read(text)
    assert (line.programs, line.ranks, line.nodes) == ([program.split()], ranks, nodes)
    assert (line.launcher.family, line.version) == ("flux", "0.88.0")
    assert line.words == text.replace("{} ", "").split()


@pytest.mark.parametrize("text", ["flux start app", "flux exec app", "flux run --ntas 2 app"])
def test_other_lines_are_refused(text):
    with pytest.raises(InputError, match="just before the program"):
        read(text)


def test_changing_a_line():
    line = read("flux run --env UCX_TLS=rc -n4 app")
    assert " ".join(line.with_settings({"UCX_TLS": "a,$b"}).words).endswith(
        "flux run -n4 env UCX_TLS=a,$b app"
    )
    assert with_ranks(line, 2).ranks == 2


@pytest.mark.parametrize(
    "job", ["flux run -n2 sleep 0.3", pytest.param("bash job.sh", marks=pytest.mark.long)]
)
def test_run_watches_each_rank(tmp_path, job):
    (tmp_path / "job.sh").write_text("flux run -n2 sleep 0.3\n")
    assert mpidoctor("run", "--out", "r", "--", *job.split()).returncode == 0
    assert "Watched 2 ranks" in notes(explained("r"))
    words = (tmp_path / "words").read_text()
    assert words.startswith("-n2\n--job-name=sleep\n")
    assert "{{" not in words


def test_advice_is_written_into_the_jobs_own_line(call, tmp_path):
    (tmp_path / "log").write_text("$ flux run -n4 ./app\nmalloc: Cannot allocate memory\n")
    findings = json.loads(call("explain", "--json", "log")[1])["findings"]
    commands = [remedy["command"] for each in findings for remedy in each["remedies"]]
    assert "export MALLOC_ARENA_MAX=2\nflux run -n4 env MALLOC_ARENA_MAX=2 ./app" in commands
    typed = read_typed_command("flux run -n4 ./app", "flux", load_launchers())
    assert typed.filled_into("flux run --rlimit=as=9 ...", {}) == "flux run --rlimit=as=9 -n4 ./app"


def test_check_reaches_the_node():
    document = json.loads(mpidoctor("check", "--json", "--", "flux", "run", "-n2").stdout)
    assert document["node_groups"]
