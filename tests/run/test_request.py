"""The request as a limit: kills for it, forecasts to it, and what accounting alone tells."""

import io
from dataclasses import replace

import pytest

from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe.records.node import CgroupLimit
from mpidoctor.record.case import Case
from mpidoctor.render.diagnosis import show_diagnosis
from mpidoctor.render.terminal import Screen
from mpidoctor.schedulers import slurm, slurm_jobs
from tests.run.sized import KILLS_BY_SUM, MIB, node, record, sample
from tests.support import note_ids

OTHERS = {"others_anonymous_kib": 50 << 10, "others_resident_kib": 100 << 10}
LETS_BE = {"JobAcctGatherType": "jobacct_gather/linux"}
SLURMS_LINE = (
    "slurmstepd: error: StepId=7.0 exceeded memory limit (524288000 > 314572800), being killed"
)
TIME_LIMIT = (
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-01T10:00:00 DUE TO TIME LIMIT ***"
)


def judged(*records, output="", account=None):
    reader = LogReader(load_knowledge())
    if output:
        reader.read_stream("job.out", io.BytesIO(output.encode()))
    case = Case(
        log=reader.evidence, records=list(records), account=account, has_output=bool(output)
    )
    return judge(case, load_knowledge())


def verdicts(diagnosis):
    return [(each.cause, each.confidence) for each in diagnosis.findings]


def shown(diagnosis):
    screen = Screen(stream := io.StringIO())
    show_diagnosis(screen, diagnosis)
    screen.show()
    return " ".join(stream.getvalue().split())


def killed(sizes, settings=KILLS_BY_SUM, variables=None, signal=9, **ending):
    samples = [sample(size, size, **OTHERS) for size in sizes]
    watch = node(*samples, slurm=variables or {"MEM_PER_NODE": 300}, signal=signal)
    return record(watch, status=137, settings=settings, **ending)


def test_a_kill_just_past_the_request_is_confirmed_without_slurms_message():
    diagnosis = judged(killed([20, 200, 200]))
    assert verdicts(diagnosis) == [("out-of-memory", "confirmed")]
    finding = diagnosis.findings[0]
    assert "560 MiB against 300 MiB" in finding.summary
    commands = [each.command for each in finding.remedies[:2]]
    assert commands == ["#SBATCH --mem=1200M", "#SBATCH --ntasks-per-node=1"]
    assert (diagnosis.memory.suggested_bytes_per_node, diagnosis.memory.directive) == (None, None)


def test_the_advice_keeps_to_the_option_that_the_job_used():
    job = killed([20, 200, 200], variables={"MEM_PER_CPU": 150, "CPUS_ON_NODE": 2})
    commands = [each.command for each in judged(job).findings[0].remedies]
    assert commands[0] == "#SBATCH --mem-per-cpu=600M"
    assert "#SBATCH --ntasks-per-node=1" not in commands


@pytest.mark.parametrize(
    ("job", "output"),
    [
        (killed([20, 200, 200], LETS_BE), ""),
        (killed([20, 30, 30]), ""),
        (killed([20, 200, 200], signal=11), ""),
        (killed([20, 200, 200], timed_out=True), ""),
        (killed([20, 200, 200]), TIME_LIMIT),
        (killed([200] * 500), ""),
    ],
    ids=["not-enforced", "far-below", "crashed", "our-timeout", "time-limit", "over-for-long"],
)
def test_other_endings_are_not_blamed_on_the_request(job, output):
    assert "out-of-memory" not in dict(verdicts(judged(job, output=output)))


def test_unknown_settings_leave_it_possible():
    assert verdicts(judged(killed([20, 200, 200], {}))) == [("out-of-memory", "possible")]


def test_slurms_own_figures_are_given_and_text_alone_confirms_nothing():
    watched, alone = (
        judged(killed([20, 30, 30], {}), output=SLURMS_LINE),
        judged(output=SLURMS_LINE),
    )
    assert "500 MiB against 300 MiB" in watched.findings[0].summary
    assert [verdicts(each)[0][1] for each in (watched, alone)] == ["confirmed", "likely"]
    assert alone.findings[0].remedies[0].command == "#SBATCH --mem=1000M"


def test_a_kill_by_the_cgroup_gets_a_size_too():
    def state(used, kills):
        level = CgroupLimit("memory", "/sys/fs/cgroup/job_7", 300 * MIB, used * MIB)
        return replace(sample()[1], cgroups=[level], cgroup_oom_kills=kills)

    samples = [(sample(size)[0], state(size + 20, int(size > 99)), {}) for size in (20, 280)]
    watch = node(*samples, slurm={"MEM_PER_NODE": 300}, signal=9, start=state(20, 0))
    diagnosis = judged(record(watch, status=137, settings=LETS_BE))
    assert verdicts(diagnosis) == [("out-of-memory", "confirmed")]
    assert diagnosis.findings[0].remedies[0].command == "#SBATCH --mem=700M"


def good(*samples, requested=4000):
    return record(node(*samples, slurm={"MEM_PER_NODE": requested}), settings=LETS_BE)


def test_a_good_run_is_told_its_use_and_the_line_to_paste():
    held = sample(350, 350, **OTHERS)
    text = shown(judged(good(held, held)))
    assert "Tightest: 750 MiB of 3.9 GiB of memory requested on n1 (19%)" in text
    assert "held 700 MiB on n1, of 3.9 GiB requested" in text
    assert "margin of 20% makes 900 MiB a node: #SBATCH --mem=900M" in text


def test_a_request_that_was_passed_unharmed_is_a_note():
    diagnosis = judged(good(sample(350, 350), sample(350, 350), requested=500))
    assert (verdicts(diagnosis), "near-limit" in note_ids(diagnosis)) == ([], True)
    assert "went beyond what it asked for" in shown(diagnosis)


def test_no_line_asks_for_more_than_a_node_has():
    diagnosis = judged(good(sample(30_000, 30_000), sample(30_000, 30_000), requested=0))
    assert diagnosis.memory.directive is None
    assert "more than a node has" in shown(diagnosis)


def test_of_several_steps_the_largest_counts_and_all_must_have_ended_well():
    small, large = (good(sample(size, **OTHERS), sample(size)) for size in (100, 700))
    assert judged(small, large).memory.directive == "#SBATCH --mem=900M"
    assert judged(large, killed([20, 20], LETS_BE)).memory.directive is None


@pytest.mark.parametrize(("requested", "limit"), [(9000, "8.8 GiB"), (500, "62.5 GiB")])
def test_a_forecast_runs_to_the_request_unless_that_is_not_enforced(requested, limit):
    samples = [sample(100 + 10 * second) for second in range(200)]
    summary = judged(good(*samples, requested=requested)).findings[0].summary
    assert f"meets the limit of {limit}" in summary


@pytest.fixture
def accounted(monkeypatch, tmp_path):
    """Rows in sacct's parsable form, for releases and launchers that the lab's cluster lacks."""

    def run(state, requested, steps, output=""):
        columns = ("JobID", "JobName", "NNodes", "NTasks", "NCPUS", "MaxRSS")
        shared = {"JobIDRaw": 7, "State": state, "NodeList": "n[1-2]", "ReqMem": requested}
        rows = [shared | dict(zip(columns, row)) for row in [("7", "job", 2, "", 16, ""), *steps]]

        def answer(command, _timeout=None):
            wanted = command[-1].split(",")
            return "\n".join("|".join(str(row.get(x, "")) for x in wanted) for row in rows)

        monkeypatch.setattr(slurm_jobs, "tool_output", answer)
        monkeypatch.chdir(tmp_path)
        return judged(account=slurm.Slurm().find_job("7").accounting, output=output)

    return run


BY_SRUN = [("7.batch", "batch", 1, 1, 8, "20M"), ("7.0", "app", 2, 16, 16, "102400K")]
BY_MPIRUN = [("7.batch", "batch", 1, 1, 8, "820M"), ("7.0", "orted", 1, 1, 8, "800M")]


@pytest.mark.parametrize("requested", ["8000M", "4000Mn", "500Mc"])
@pytest.mark.parametrize(("steps", "rank"), [(BY_SRUN, 100 * MIB), (BY_MPIRUN, None)])
def test_accounting_alone_gives_a_size(accounted, requested, steps, rank):
    memory = accounted("COMPLETED", requested, steps).memory
    assert (memory.peak_bytes_per_node, memory.requested_bytes_per_node) == (820 * MIB, 4000 * MIB)
    assert (memory.peak_bytes_largest_rank, memory.directive) == (rank, "#SBATCH --mem=1000M")


def test_accounting_of_a_killed_job_gives_room_to_try_and_no_size(accounted):
    diagnosis = accounted("OUT_OF_MEMORY", "2000M", BY_SRUN)
    assert diagnosis.findings[0].remedies[0].command == "#SBATCH --mem=2000M"
    assert "may need more" in shown(diagnosis)
    assert diagnosis.memory.directive is None


def test_slurms_message_with_the_jobs_state_is_confirmed(accounted):
    diagnosis = accounted("FAILED", "600M", [], SLURMS_LINE)
    assert (verdicts(diagnosis), diagnosis.memory) == ([("out-of-memory", "confirmed")], None)


@pytest.mark.parametrize("odd", ["0?", "", "-1", "1e99G", "n"])
def test_odd_figures_in_accounting_are_not_known(accounted, odd):
    assert accounted("COMPLETED", odd, [("7.0", "app", odd, odd, odd, odd)]).memory is None
