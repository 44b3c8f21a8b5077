"""The marker `reproduces`, for a test that brings a real fault about in a real job or on a node.

An injected errno, a stand-in library, a made-up record or saved output does not earn it.
`reproduces("cause")` names the cause. Without an argument, it is the test's parameter `cause`.
"""

import pytest

from tests import support


def cause_of(item):
    """The cause that a test says it reproduces, or None."""
    marker = item.get_closest_marker("reproduces")
    if marker is None:
        return None
    return marker.args[0] if marker.args else item.callspec.params["cause"]


def pytest_addoption(parser):
    parser.addoption("--list-reproduced", action="store_true", help="list the causes shown live")


def pytest_report_collectionfinish(config, items):
    """The lines of --list-reproduced."""
    marked = filter(cause_of, items) if config.getoption("list_reproduced") else ()
    return sorted({f"{cause_of(x)} is reproduced in {x.nodeid.partition('::')[0]}" for x in marked})


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "reproduces(cause): a live test, which fails unless found() shows that cause as likely"
        " or confirmed. docs/support.md lists these",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    support.SURE_CAUSES.clear()
    result = yield
    cause = cause_of(item)
    if cause and cause not in support.SURE_CAUSES:
        pytest.fail(f"found() never showed {cause} as likely or confirmed", pytrace=False)
    return result
