"""`mpidoctor jobs` on folders of made-up outputs."""

import gzip
import json
import os
import random
import shutil
import time
from collections import Counter

import pytest

import mpidoctor
from mpidoctor.jobs.masking import error_pattern
from mpidoctor.record.diagnosis import Evidence
from tests import support
from tests.jobs.made import NODES, counts, jobs, output, summary, text_of, write

BAD = "node07"
DAY = 86400
MIX = [None] * 8 + ["out-of-memory"] * 4 + ["application-crash", "time-limit", "unrecognised"]


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """300 jobs, of which node01 runs 70. Gives the folder, the troubles and the result."""
    rng, files, troubles = random.Random(1), {}, {}
    for number, node in enumerate(rng.sample((NODES + NODES[:1] * 6) * 10, 300), 1000):
        trouble = "memlock-limit" if node == BAD or number % 100 == 0 else rng.choice(MIX)
        out, err = rng.choice([("slurm-{}.out", "slurm-{}.err"), ("u/app.o{}", "u/app.e{}")])
        files[out.format(number)] = f"Running on {node}\n"
        files[err.format(number)] = output(trouble, node, number)
        troubles[str(number)] = node, trouble
    folder = write(tmp_path_factory.mktemp("week"), files)
    done = support.mpidoctor("jobs", "--json", folder)
    assert done.returncode == 1
    return folder, troubles, json.loads(done.stdout)


def test_300_jobs_are_counted_exactly(week):
    _, troubles, result = week
    assert {x["id"]: (x["nodes"], x["cause"] or x["ending"]) for x in result["jobs"]} == troubles
    assert counts(result) == Counter(trouble for _, trouble in troubles.values() if trouble)
    (group,) = result["unrecognised"]
    assert group["pattern"] == "FATAL: the widget N is stale in PATH on NAME"
    assert group["jobs"] == counts(result)["unrecognised"]


def test_the_bad_node_is_named_and_no_other(week):
    _, troubles, result = week
    there = sum(node == BAD for node, _ in troubles.values())
    told = [(x["node"], x["cause"], x["failed_jobs"], x["jobs"]) for x in result["suspect_nodes"]]
    assert told == [(BAD, "memlock-limit", there, there)]
    change = result["admin_change"]
    assert (change["cause"], change["nodes"], change["jobs"]) == ("memlock-limit", BAD, there)


def test_a_job_has_the_verdict_of_explain(tmp_path):
    for log in support.LOGS:
        shutil.copy(log, tmp_path)
    result = jobs(tmp_path)
    assert len(result["jobs"]) == len(support.LOGS)
    for job in result["jobs"]:
        diagnosis = mpidoctor.explain(*job["paths"])
        first = [(x.cause, x.confidence) for x in diagnosis.findings] + [(None, None)]
        assert (job["cause"], job["confidence"]) == first[0]
        assert job["job_failed"] == diagnosis.job_failed


def test_parts_merge_into_the_whole_with_no_job_twice(week, tmp_path):
    whole = tmp_path / "whole.json.gz"
    whole.write_bytes(gzip.compress(json.dumps(week[2]).encode()))
    parts = {f"{k}.json": json.dumps(jobs(whole, "--part", f"{k}/3")) for k in (1, 2, 3)}
    assert sum(len(json.loads(each)["jobs"]) for each in parts.values()) == 300
    write(tmp_path, parts)
    for paths in parts, [*parts, whole.name]:
        merged = jobs(*(tmp_path / name for name in paths))
        assert merged == {**week[2], "jobs_read": 0}


def test_the_parts_of_a_folder_hold_each_job_once(tmp_path):
    write(tmp_path, {f"slurm-{number}.out": "" for number in range(9)})
    parts = [jobs(tmp_path, "--part", f"{k}/4")["jobs"] for k in (1, 2, 3, 4)]
    assert sorted(job["id"] for part in parts for job in part) == list("012345678")


def test_a_second_run_reads_only_what_changed(tmp_path, monkeypatch):
    folder = write(tmp_path / "a", {f"slurm-{number}.out": output(None) for number in (1, 2, 3)})
    first = jobs(folder)
    assert (first["jobs_read"], jobs(folder)) == (3, {**first, "jobs_read": 0})
    write(folder, {"slurm-1.out": output("time-limit"), "slurm-2.err": output("memlock-limit")})
    (folder / "slurm-3.out").unlink()
    result = jobs(folder)
    assert (result["jobs_read"], len(result["jobs"])) == (2, 2)
    assert counts(result) == {"time-limit": 1, "memlock-limit": 1}
    monkeypatch.setattr("mpidoctor.jobs.cache.knowledge_stamp", lambda: "another release")
    assert jobs(folder)["jobs_read"] == 2


def test_what_cannot_be_read_is_counted(tmp_path):
    write(tmp_path, {"slurm-1.out": output("time-limit"), "README.txt": "On an error: abort.\n"})
    (tmp_path / "slurm-1.err.gz").write_bytes(b"\x1f\x8b broken")
    (tmp_path / "slurm-2.out").symlink_to("gone")
    (tmp_path / "slurm-3.out.gz").write_bytes(gzip.compress(output("memlock-limit").encode()))
    (tmp_path / "a.out").write_bytes(b"\x7fELF\0\0")
    os.mkfifo(tmp_path / "slurm-4.out")
    for _ in "read", "cached":
        result = jobs(tmp_path)
        assert (len(result["jobs"]), counts(result)) == (2, {"time-limit": 1, "memlock-limit": 1})
        lost = [os.path.basename(each["path"]) for each in result["unreadable"]]
        assert (lost, result["files_passed_over"]) == (["slurm-1.err.gz", "slurm-2.out"], 3)


def test_the_launchers_host_is_none_of_the_jobs_nodes(tmp_path):
    said = "[mpiexec@ln2] HYDU_create_process: execvp error on file a (No such file or directory)"
    files = {"a.o1": f"{said}\n", "a.o2": output("application-crash", "login3")}
    result = jobs(write(tmp_path, files))
    assert [(job["job_failed"], job["nodes"]) for job in result["jobs"]] == [(True, None)] * 2


def test_a_guess_is_counted_as_one_and_earns_no_advice(tmp_path):
    write(tmp_path, {"slurm-1.out": "ibv_reg_mr failed: Cannot allocate memory\n"})
    result = jobs(tmp_path)
    assert [(x["jobs"], x["possible"]) for x in result["causes"]] == [(1, 1)]
    assert result["admin_change"] is None
    assert "guesses" in text_of("jobs", tmp_path)[1]


def test_a_record_and_its_output_are_one_job_with_node_hours(tmp_path):
    record = tmp_path / "watched"
    done = support.mpidoctor("run", "--out", record, "--", "sh", "-c", "echo FATAL: no >&2; exit 3")
    write(tmp_path, {"slurm-12.out": done.stderr})
    (job,) = jobs(tmp_path)["jobs"]
    assert (job["id"], job["job_failed"], job["nodes_from"]) == ("12", True, "record")
    assert job["node_hours"] > 0
    assert jobs(tmp_path)["jobs_read"] == 0


def test_what_is_new_this_week_and_since(tmp_path):
    ages = [(20, "out-of-memory"), (2, "out-of-memory"), (3, "memlock-limit"), (0, None)]
    for number, (days, trouble) in enumerate(ages):
        write(tmp_path, {f"slurm-{number}.out": output(trouble)})
        os.utime(tmp_path / f"slurm-{number}.out", (time.time() - days * DAY,) * 2)
    new = {each["cause"]: each["is_new"] for each in jobs(tmp_path)["causes"]}
    assert new == {"out-of-memory": False, "memlock-limit": True}
    week_ago = time.strftime("%Y-%m-%d", time.localtime(time.time() - 7 * DAY))
    for since, count in ("7d", 3), ("now-1day", 1), ("60 hours ago", 2), (week_ago, 3):
        result = jobs(tmp_path, "--since", since)
        assert (len(result["jobs"]), result["totals"]["new_since"]) == (count, None)


def test_others_text_stays_text(tmp_path):
    folder = write(tmp_path / "a", {"<i>.o1": "FATAL: <script>\x1b]0;x\x07 \u202e broke\n"})
    (folder / os.fsdecode(b"\xff.o2")).write_text(output("memlock-limit"))
    _, table = text_of("jobs", folder, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not any(each in page for each in ("<script", "<i>", "http:", "https:"))
    assert not set(page + table) & set("\x1b\x07\u202e")
    assert (len(jobs(folder)["jobs"]), jobs(folder)["jobs_read"]) == (2, 0)


def test_the_table_and_the_page_tell_the_same(week, tmp_path):
    write(tmp_path, {"week.json": json.dumps(week[2])})
    _, table = text_of("jobs", tmp_path / "week.json", "--html", tmp_path / "page.html")
    count = week[2]["suspect_nodes"][0]["jobs"]
    for text in table, (tmp_path / "page.html").read_text(encoding="utf-8"):
        assert "300 jobs" in text
        assert f"memlock-limit in {count} of its {count} jobs" in text


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "name a folder"),
        ("missing", "No such file"),
        ("empty", "no job in empty"),
        ("--since soon .", "expected a time"),
        ("--since 2999-01-01 .", "in the future"),
        ("--since 1d", "no scheduler"),
        ("--part 0/4 .", "from 1 to N"),
        ("cut.json", "not the whole JSON"),
        ("logs.zip", "unpack it"),
        (". --html slurm-1.out", "is not a report"),
    ],
)
def test_bad_input_is_refused(tmp_path, monkeypatch, capsys, arguments, said):
    files = {"slurm-1.out": "x", "empty/a.sh": "", "cut.json": '{"jobs": [', "logs.zip": ""}
    monkeypatch.chdir(write(tmp_path, files))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert text_of("jobs", *arguments.split()) == (2, "")
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tools", "status", "said"),
    [
        ({"sbatch": "", "sacct": "echo accounting storage is disabled; exit 1"}, 2, "is disabled"),
        ({"sbatch": "", "sacct": ""}, 0, ""),
        ({"bsub": "", "bjobs": ""}, 2, "only Slurm's jobs"),
    ],
)
def test_a_scheduler_that_cannot_list_is_not_one_without_jobs(
    tmp_path, monkeypatch, capsys, tools, status, said
):
    for name, body in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "env").symlink_to(shutil.which("env"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert text_of("jobs", "--since", "1d")[0] == status
    assert said in capsys.readouterr().err


def test_explain_points_to_jobs(tmp_path, capsys):
    write(tmp_path, {f"slurm-{number}.out": output("memlock-limit") for number in (1, 2, 3)})
    status, printed = text_of("explain", "--json", tmp_path)
    (note,) = support.notes_named(json.loads(printed), "many-jobs")
    assert (status, f"mpidoctor jobs {tmp_path}" in note["text"]) == (1, True)
    assert "3 jobs" in capsys.readouterr().err


@pytest.mark.parametrize(
    "lines",
    [
        ["[n1:12] ERROR: cell 17 has 1.5e-3 K", " 3: ERROR: cell 4711 has -2 K"],
        ["cannot load mesh_a.h5: bad magic", "cannot load ../in/wing.cgns: bad magic"],
        ["error: key 'alpha' at 0x7f00 unset", 'error: key "b c" at 0xdead unset'],
        [
            "Mon Mar  2 10:00:01 fatal: lost gpu-a01",
            "Tue Apr 14 09:10:11 fatal: lost r1n3.site.org",
        ],
    ],
)
def test_errors_that_differ_in_numbers_paths_and_names_are_one(lines):
    texts = [*lines, f"{lines[0]} again"]
    one, same, other = (error_pattern(summary(None, first_error=Evidence(x))) for x in texts)
    assert one == same != other
