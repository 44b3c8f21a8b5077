"""What happens when this machine lacks something that a test needs."""

import os
import shutil

import pytest


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason} (CI is set, so this is not skipped)", pytrace=False)
    pytest.skip(reason)


def program(name, package):
    """The path of a program. Daemons are in sbin, which an ordinary user's PATH lacks."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or missing(f"{name} is not installed: scripts/install-packages {package}")
