"""Records of qacct that the lab's one node and one release do not give."""

import pytest

from tests.batch.reading import outcome

JOB = {
    "qname": "all.q",
    "hostname": "n1",
    "jobname": "job",
    "jobnumber": 41,
    "taskid": "undefined",
    "qsub_time": "Mon Apr 19 11:00:00 2021",
    "start_time": "Mon Apr 19 11:10:00 2021",
    "end_time": "Mon Apr 19 11:20:00 2021",
    "granted_pe": "mpi",
    "slots": 16,
    "failed": "37  : qmaster enforced h_rt, h_cpu, or h_vmem limit",
    "exit_status": "137                  (Killed)",
    "ru_wallclock": "600s",
    "ru_maxrss": "4.719KB",
    "maxvmem": "8.100GB",
    "category": "-U staff -l h_vmem=1G -pe mpi 16",
}
WELL = {"failed": 0, "exit_status": 0, "maxvmem": "1.000GB"}
REMOTE = {"hostname": "n2", "qsub_time": JOB["start_time"]}
SIGNALLED = {"failed": "100 : assumedly after job"}
VIRTUAL = ("address-space-limit", "confirmed")


@pytest.mark.parametrize(
    ("rows", "h_rt", "rule", "expected"),
    [
        ([{}], "INFINITY", "8", VIRTUAL),
        ([{}], "24:00:00", "$fill_up", VIRTUAL),
        ([{}], "00:10:00", "$fill_up", "time-limit"),
        ([{}], "INFINITY,[n1.example.org=600]", "$fill_up", "time-limit"),
        # The queue's limit on time is not known, and 16 slots on the node would allow that much.
        ([{}], "INFINITY,[@short=600]", "$fill_up", True),
        ([SIGNALLED], "INFINITY", "8", VIRTUAL),
        ([SIGNALLED], "INFINITY", "$pe_slots", "job-cancelled"),
        ([SIGNALLED | {"ru_maxrss": "7.5MB"}], "INFINITY", "$pe_slots", True),
        ([{"failed": "46  : execd enforced h_vmem limit", "maxvmem": 0}], "600", "8", VIRTUAL),
        (
            [{"failed": "47  : execd enforced h_rss limit"}],
            "600",
            "8",
            ("out-of-memory", "confirmed"),
        ),
        ([WELL | {"exit_status": 1}, REMOTE], "INFINITY", "8", VIRTUAL),
        ([WELL, REMOTE | WELL | {"exit_status": 137}], "INFINITY", "8", False),
        # An older job had the same number.
        (
            [{}, WELL | dict.fromkeys(("qsub_time", "start_time"), "Fri Apr 19 11:00:00 2024")],
            "600",
            "8",
            False,
        ),
    ],
)
def test_which_limit_it_was(stand_in, explain, rows, h_rt, rule, expected):
    blocks = ("".join(f"{k:12} {v}\n" for k, v in (JOB | row).items()) for row in rows)
    stand_in("qstat", {"-help": "SGE 8.1.9\nusage: qstat [options]\n  [-explain a|c|A|E]\n"})
    stand_in("qacct", {"'-j 41'": "".join(f"{'=' * 62}\n{block}" for block in blocks)})
    stand_in(
        "qconf", {"'-sq all.q'": f"h_rt   {h_rt}\n", "'-sp mpi'": f"allocation_rule  {rule}\n"}
    )
    assert outcome(explain("41")) == expected
