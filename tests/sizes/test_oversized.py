"""One request that no node could meet is told from a lack of memory, and from a limit."""

import pytest

from tests.sizes.crashing import build, launch, place_of, watched
from tests.support import excluded, found, notes_named

CONFIRMED = [("oversized-request", "confirmed")]


@pytest.mark.reproduces("oversized-request")
def test_fortran_gives_its_size_and_the_trace_its_line(openmpi, tmp_path):
    command = launch(openmpi, build(openmpi, "f90"), "allocate", "2000000")
    result = watched(tmp_path, command, "--trace")
    assert found(result) == CONFIRMED
    finding = result["findings"][0]
    assert finding["values"]["requested_bytes"] == 8 * 2_000_000**2
    assert place_of("f90", "the request") in finding["summary"]
    assert "More memory will not help" in finding["summary"]
    assert "out-of-memory" in excluded(result)
    assert not notes_named(result, "heap-growth")


def test_bad_alloc_in_a_small_rank_sends_the_user_to_the_trace(mpich, tmp_path):
    result = watched(tmp_path, launch(mpich, build(mpich, "cpp"), "30000"))
    assert found(result) == [("oversized-request", "likely")]
    assert "--trace" in result["findings"][0]["summary"]


def test_a_size_that_wrapped_is_given_as_the_negative_number(mpich, tmp_path):
    result = watched(tmp_path, launch(mpich, build(mpich, "cpp"), "1300", "int"), "--trace")
    assert found(result) == CONFIRMED
    assert result["findings"][0]["values"]["signed_size"] == 1300**3 - 2**32
    assert place_of("cpp", "the request") in result["findings"][0]["summary"]


def test_a_request_that_the_node_could_meet_stays_with_its_limit(mpich, tmp_path):
    rank = ["prlimit", "--as=900000000", build(mpich, "cpp"), "1000"]
    result = watched(tmp_path, launch(mpich, *rank), "--trace")
    assert found(result) == [("address-space-limit", "confirmed")]


def test_a_request_that_the_program_got_over_is_not_blamed(mpich, tmp_path):
    result = watched(tmp_path, launch(mpich, build(mpich, "c"), "probe", "30000000"), "--trace")
    assert [each for each in found(result) if each[1] != "possible"] == []
