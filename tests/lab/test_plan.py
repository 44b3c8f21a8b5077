import pytest

from tests.facilities import stacks
from tests.plan.measuring import measure, predict

QUEUES = "OMPI_MCA_btl_openib_receive_queues"


@pytest.fixture(scope="module")
def openib(guest):
    return stacks.openib(guest.new_folder("openib"))


@pytest.mark.parametrize(
    ("name", "transport", "ranks", "settings"),
    [
        ("ompi5", "ucx-rc", 3, {}),
        ("mvapich", "ucx-ud", 3, {}),
        ("impi", "ofi-rxm", 3, stacks.RXM_ON_RXE),
        ("openib", "openib", 4, {QUEUES: "P,128,256,192,128:P,65536,64,48,32"}),
        ("openib", "openib", 3, {QUEUES: "P,256,64:S,12288,128,64,32:S,65536,512,256,16,300"}),
    ],
)
def test_the_models_match_the_installed_stacks(request, guest, name, transport, ranks, settings):
    queue_pairs, pinned = measure(guest, request.getfixturevalue(name), transport, ranks, settings)
    expected = (queue_pairs, pytest.approx(pinned, rel=0.05))
    assert predict(transport, ranks, None, settings) == expected
