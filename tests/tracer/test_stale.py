"""Stale registrations, against a stand-in cache whose adapter really keeps the old pages."""

import json
import subprocess

import pytest

from mpidoctor.cli.main import main
from mpidoctor.experiment import runner
from mpidoctor.tracer.build import tracer_library
from mpidoctor.tracer.tables import MISSED_BUFFERS, WATCHED_BUFFERS, read_trace
from tests.facilities import programs
from tests.support import explained, found, mpidoctor
from tests.tracer.preload import PROGRAMS, environment, shared_library


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("cache"), PROGRAMS / "stand_in_cache.c"
    driver = shared_library(folder / "libibverbs.so.1", source, "-DDRIVER")
    library = shared_library(folder / "libmpich.so.12", source, "-DLIBRARY", driver)
    return programs.build("stand_in_cache", folder, ["gcc", "-Wl,--no-as-needed", library])


def traced(program, folder, *arguments):
    """How many messages were wrong, and the trace."""
    variables = environment(tracer_library(), folder)
    printed = subprocess.check_output([program, *arguments], env=variables, cwd=folder, timeout=60)
    (path,) = folder.glob("*.trace")
    return int(printed), read_trace(path)


@pytest.mark.parametrize("call", ["send", "receive", "crowd"])
def test_each_wrong_message_is_counted(program, tmp_path, call):
    wrong, trace = traced(program, tmp_path, "deaf", call)
    (use,) = trace.stale_uses
    assert (wrong, use.times, use.largest_bytes) == (3, 3, 65536)
    assert (use.was_written, trace.flags) == (call == "receive", WATCHED_BUFFERS)


@pytest.mark.parametrize("cache", ["lazy", "paging", "off"])
@pytest.mark.parametrize("call", ["send", "receive"])
def test_a_cache_that_works_is_innocent(program, tmp_path, cache, call):
    wrong, trace = traced(program, tmp_path, cache, call)
    assert (wrong, trace.stale_uses) == (0, [])
    assert trace.flags == (0 if cache == "paging" else WATCHED_BUFFERS)


@pytest.mark.parametrize("call", ["kept", "unused", "short", "short-receive", "near"])
def test_a_registration_that_is_fresh_or_left_unused_is_innocent(program, tmp_path, call):
    wrong, trace = traced(program, tmp_path, "deaf", call)
    assert (wrong, trace.stale_uses, trace.flags) == (0, [], WATCHED_BUFFERS)


def test_descriptors_that_the_program_took_over_are_left_alone(program, tmp_path):
    wrong, trace = traced(program, tmp_path, "lazy", "descriptors")
    assert (wrong, trace.stale_uses) == (0, [])
    assert trace.flags & MISSED_BUFFERS


def test_the_verdict_names_the_line_although_the_job_exits_with_0(program, tmp_path):
    record = tmp_path / "record"
    done = mpidoctor("wrap", "--trace", "--out", record, "--", program, "deaf", "receive")
    result = explained(record)
    assert (done.returncode, found(result)) == (0, [("regcache-stale", "confirmed")])
    summary = result["findings"][0]["summary"]
    assert summary.startswith("The job's results may be wrong")
    assert "MPI_Irecv, called at stand_in_cache.c:" in summary


@pytest.mark.parametrize(("cache", "outcome"), [("deaf", "fixed"), ("lazy", "not-reproduced")])
def test_fix_judges_by_the_tracer(program, tmp_path, monkeypatch, capfd, cache, outcome):
    # This machine need not have an adapter.
    monkeypatch.setattr(runner, "needs_traced_run", lambda judged: True)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    tries = ["--try", "USELESS=1", "--try", "MPIDOCTOR_TRACE_CALLS=0", "--try", "CACHE=off"]
    options = ["--yes", "--json", "--out", str(tmp_path / "record"), *tries]
    assert main(["fix", *options, "--", str(program), cache, "send"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert result["outcome"] == outcome
    if cache == "deaf":
        assert found(result) == [("regcache-stale", "confirmed")]
        assert [each["failure"] for each in result["trials"]] == [
            "its data may be wrong (regcache-stale)",
            "the tracer could not watch its buffers",
            None,
        ]
