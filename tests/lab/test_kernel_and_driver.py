"""Faults that need a kernel of our own: memory that it keeps, and a driver without a library."""

import json

import pytest

from tests.facilities import programs
from tests.support import explained, found

# As in a container whose image has libibverbs, and not the provider for the host's driver.
PROVIDERS = "/usr/lib/x86_64-linux-gnu/libibverbs"
NO_PROVIDER = {"before": f"mount -t tmpfs none {PROVIDERS}", "after": f"umount {PROVIDERS}"}


@pytest.mark.reproduces("driver-mismatch")
def test_verbs_libraries_that_lack_the_adapters_driver(guest):
    result = json.loads(guest.run("mpidoctor check --json", **NO_PROVIDER).stdout)
    assert found(result) == [("driver-mismatch", "likely")]
    assert "rxe0" in result["findings"][0]["summary"]


@pytest.fixture
def semaphores(guest, guest_dir):
    def run(fate):
        program = programs.build("semaphores", guest_dir, ["gcc"])
        done = guest.run(f"mpidoctor run --out record -- {program} 300 {fate}", after="ipcrm -a")
        assert done.returncode == 0, done.stderr
        return found(explained(guest_dir / "record"))

    return run


@pytest.mark.reproduces("kernel-memory-growth")
def test_semaphores_that_are_never_removed(semaphores):
    assert semaphores("kept") == [("kernel-memory-growth", "likely")]


@pytest.mark.long
def test_semaphores_that_are_removed_are_no_growth(semaphores):
    assert semaphores("removed") == []
