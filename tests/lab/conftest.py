import subprocess

import pytest

from tests.facilities import stacks
from tests.facilities.guest import running_guest
from tests.facilities.two_guests import roce_stacks, running_pair
from tests.facilities.two_nodes import STACKS, tcp_stack


@pytest.fixture(scope="session")
def guest():
    with running_guest() as machine:
        yield machine


@pytest.fixture
def guest_dir(guest, monkeypatch, request, tmp_path):
    """The working directory of this test's scripts, at the same path on the host."""
    monkeypatch.setattr(guest, "directory", guest.new_folder("test"))
    failed_before = request.session.testsfailed
    yield guest.directory
    if request.session.testsfailed > failed_before:
        # The guest's folder goes with it, and pytest keeps this one.
        subprocess.run(["cp", "-a", guest.directory, tmp_path])


@pytest.fixture(scope="session")
def ompi5(guest):
    return stacks.ompi5(guest.new_folder("ompi5"))


@pytest.fixture(scope="session")
def mvapich(guest):
    return stacks.mvapich(guest.new_folder("mvapich"))


@pytest.fixture(scope="session")
def impi(guest):
    return stacks.impi(guest.new_folder("impi"))


@pytest.fixture(scope="session")
def tcp_stacks(tmp_path_factory):
    return {name: tcp_stack(name, tmp_path_factory.mktemp(name)) for name in STACKS}


@pytest.fixture(scope="session")
def two_guests():
    with running_pair() as pair:
        yield pair


@pytest.fixture(scope="session")
def roce(two_guests):
    return roce_stacks(two_guests)
