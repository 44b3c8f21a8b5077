"""LSF, on a bjobs and a bhist that print its long format. LSF is closed, so nothing checks that."""

import pytest

from mpidoctor.record.submission import Submission
from mpidoctor.schedulers import known
from tests.batch.reading import GIB, first_command, notes, outcome

LIMITS = " RUNLIMIT\n 60.0 min\n\n STACKLIMIT MEMLIMIT SWAPLIMIT\n      8 M      4 G      6 G\n"
MEMLIMIT = "Completed <exit>; TERM_MEMLIMIT: job killed after reaching LSF memory usage limit."


def folded(line):
    return ("\n" + " " * 21).join(
        [line[:79], *(line[i : i + 58] for i in range(79, len(line), 58))]
    )


def shown(*ending, status="EXIT", job="41", limits=LIMITS, asked="rusage[mem=4096]", folder="/x"):
    head = f"Job <{job}>, Job Name <solve>, User <u>, Project <default>, "
    head += f"Status <{status}>, " * bool(status) + "Command <#!/bin/sh;echo TERM_OWNER;./a.out>"
    submitted = "Submitted from host <login>, CWD <$HOME>, Error File <err.%J>"
    submitted += f", Requested Resources <{asked}>;"
    started = (
        "Started 8 Task(s) on Host(s) <6*n1> <2*n2>, Allocated 8 Slot(s) on Host(s) <6*n1> <2*n2>"
    )
    events = [submitted, f"{started}, Execution Home </home/u>, Execution CWD <{folder}>;", *ending]
    first, *rest = (folded(f"Mon Apr 19 11:32:57: {each}") for each in events)
    usage = "\n MEMORY USAGE:\n MAX MEM: 3.5 Gbytes;  AVG MEM: 2 Gbytes\n"
    return "\n".join(["", folded(head), first, "", limits, *rest, usage])


@pytest.mark.parametrize("command", ["bjobs", "bhist"])
@pytest.mark.parametrize(
    ("status", "ending", "expected"),
    [
        ("DONE", ["Done successfully. The CPU time used is 3.0 seconds."], False),
        ("RUN", [], None),
        ("EXIT", ["Exited with exit code 1. The CPU time used is 3.0 seconds."], True),
        ("EXIT", ["Exited with exit code 130.", MEMLIMIT], ("out-of-memory", "confirmed")),
        (
            "EXIT",
            ["Completed <exit>; TERM_SWAP: job killed."],
            ("address-space-limit", "confirmed"),
        ),
        ("EXIT", ["Completed <exit>; TERM_RUNLIMIT: job killed."], "time-limit"),
        (
            "EXIT",
            ["Exited by signal 2.", "Completed <exit>; TERM_OWNER: job killed."],
            "job-cancelled",
        ),
    ],
)
def test_how_a_job_ended(stand_in, explain, command, status, ending, expected):
    stand_in("bjobs", {"*": "Job <41> is not found\n"})
    stand_in(command, {"*41": shown(*ending, status=status if command == "bjobs" else "")})
    assert outcome(explain("41")) == expected


@pytest.mark.parametrize(
    ("limits", "asked", "parameters", "limit", "line"),
    [
        (LIMITS, "rusage[mem=4096]", "", 4, '-M 8200MB -R "rusage[mem=8200MB]"'),
        (
            LIMITS,
            "rusage[mem=4096]",
            "RESOURCE_RESERVE_PER_TASK = Y",
            24,
            '-M 8200MB -R "rusage[mem=8200MB]"',
        ),
        ("", "rusage[mem=2]", "LSF_UNIT_FOR_LIMITS = GB", 2, '-M 4100MB -R "rusage[mem=4100MB]"'),
        ("", "rusage[mem=1GB/task]", "", 6, '-M 2100MB -R "rusage[mem=2100MB/task]"'),
    ],
)
def test_the_request_and_its_units(stand_in, explain, limits, asked, parameters, limit, line):
    stand_in("bjobs", {"*41": shown(MEMLIMIT, limits=limits, asked=asked)})
    stand_in("bparams", {"-a": f"\t{parameters}\n"})
    document = explain("41")
    assert document["findings"][0]["values"]["limit_bytes"] == limit * GIB
    assert first_command(document) == f"#BSUB {line}"


def test_the_output_and_a_limit_from_bsub_v(stand_in, explain, tmp_path):
    (tmp_path / "err.41").write_text("malloc of 8589934592 bytes failed: Cannot allocate memory\n")
    stand_in("bjobs", {"*41": shown("Exited with exit code 1.", folder=tmp_path)})
    document = explain("41")
    assert outcome(document) == ("address-space-limit", "likely")
    assert "LSF sets it from the job's -v 6GB" in document["findings"][0]["summary"]
    assert first_command(document) == "#BSUB -v 16GB"


def test_an_array(stand_in, explain):
    tasks = [shown(status="DONE", job="41[1]"), shown(MEMLIMIT, job="41[2]")]
    stand_in("bjobs", {"*41": ("-" * 78).join(tasks)})
    assert "41[2] alone" in notes(explain("41"))


@pytest.mark.parametrize(("printed", "seconds"), [("1:23 L", 4980), ("1:23 E", None), ("-", None)])
def test_inside_a_job(stand_in, monkeypatch, printed, seconds):
    stand_in(
        "bjobs", {"'-l 41[2]'": shown(status="RUN", job="41[2]"), "*time_left*": f"{printed}\n"}
    )
    for name, value in {"JOBID": "41", "JOBINDEX": "2", "MCPU_HOSTS": "n1 6 n2 2"}.items():
        monkeypatch.setenv(f"LSB_{name}", value)
    assert (known.seconds_left(), known.allocated_nodes()) == (seconds, 2)
    allocation = known.with_configuration(Submission()).allocation
    assert {x.name: x.bytes for x in allocation.options} == {
        "-M": 4 * GIB,
        "-v": 6 * GIB,
        "-S": 8 << 20,
    }
