import pytest

from tests.plan.measuring import measure, predict

SMALL_RXM = {"FI_OFI_RXM_MSG_RX_SIZE": "16", "FI_OFI_RXM_MSG_TX_SIZE": "15"}


@pytest.mark.parametrize(
    ("name", "transport", "settings"),
    [("ompi5", "ucx-rc", {}), ("mvapich", "ucx-ud", {}), ("impi", "ofi-rxm", SMALL_RXM)],
)
def test_the_models_match_the_installed_stacks(request, guest, name, transport, settings):
    queue_pairs, pinned = measure(guest, request.getfixturevalue(name), transport, 3, settings)
    assert predict(transport, 3, None, settings) == (queue_pairs, pytest.approx(pinned, rel=0.15))
