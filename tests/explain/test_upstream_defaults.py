"""Remedies and wordings that turn on what upstream's code does unasked."""

import pytest

from mpidoctor import explain_text
from tests.explain.test_advice import advice, setting
from tests.support import causes

OMPI_OFI = "mpirun --mca pml cm --mca mtl ofi ./app"


def test_nccl_is_sent_to_sockets_by_name_since_plugins_ignore_ib_disable():
    remedies = advice("memlock-limit", nccl="2.21")
    assert setting(remedies, "NCCL_IB_DISABLE", "1").settings["NCCL_NET"] == "Socket"


def test_open_mpis_ofi_mtl_is_told_to_accept_tcp():
    remedies = advice("memlock-limit", command=OMPI_OFI, openmpi="5.0.8", libfabric="2.3")
    assert setting(remedies, "FI_PROVIDER", "tcp").settings["OMPI_MCA_mtl_ofi_provider_include"]


@pytest.mark.parametrize("version", ["4.1.6", "5.0.8"])
def test_cuda_support_is_turned_on_in_every_release(version):
    assert setting(
        advice("gpu-support-missing", openmpi=version), "OMPI_MCA_opal_cuda_support", "true"
    )


@pytest.mark.parametrize(("own", "is_advised"), [("", False), ("PSM2_SHAREDCONTEXTS=0", True)])
def test_context_sharing_is_advised_only_where_it_was_turned_off(own, is_advised):
    remedies = advice("adapter-limit", "PSM2 can't open hfi unit: -1 (err=23)", f"{own} mpirun ./a")
    assert any("PSM2_SHAREDCONTEXTS" in each.settings for each in remedies) is is_advised


@pytest.mark.parametrize(
    ("old", "new", "errno"),
    [
        ("addrinfo()", "getinfo", "No data available"),
        ("endpoint open", "ep", "Cannot allocate memory"),
        ("endpoint open", "ep", "Invalid argument"),
        ("event queue create", "opencq", "Cannot allocate memory"),
        ("EP enable", "ep_enable", "No space left on device"),
        ("fi_open domain", "opendomain", "Function not implemented"),
        ("memory registration", "mr_reg", "Cannot allocate memory"),
        ("memory registration", "mr_reg", "Bad address"),
        ("tagged senddata", "tsenddata", "Cannot allocate memory"),
    ],
)
def test_mpichs_newer_wordings_mean_what_the_old_one_did(old, new, errno):
    before = causes(explain_text(f"f(1): OFI {old} failed (ofi_init.c:1:f:{errno})"))
    assert before
    for place in ("ofi_init.c:1:f:", "default nic=mlx5_0: "):
        assert causes(explain_text(f"f(1): OFI call {new} failed ({place}{errno})")) == before
