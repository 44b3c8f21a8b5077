from types import SimpleNamespace

import pytest

from mpidoctor.detect.evidence.messages import Message
from mpidoctor.detect.evidence.refusals import Aftermath, Refusal
from mpidoctor.record.log import Hit


@pytest.mark.parametrize(
    ("text", "may_be"), [("[n2:7] mmap failed", False), ("mmap failed", True)], ids=["own", "near"]
)
def test_only_a_host_in_its_own_line_keeps_a_refusal_off_other_nodes(text, may_be):
    message = Message(Hit(None, text, "log", 1, hosts={"n2"}), "fault", "", {}, {}, None)
    rank = SimpleNamespace(node="n1", watch=SimpleNamespace(report=None))
    assert Refusal({}, "", None, Aftermath.FATAL, message).may_be_of(rank) is may_be
