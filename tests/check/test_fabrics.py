"""EFA, Omni-Path and RoCE bonds, from their files to the verdict, and remedies that fit them."""

import subprocess

import pytest

from mpidoctor import explain_text
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.diagnose.advice import Adviser
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe import efa, verbs
from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.rdma import VerbsTrial
from mpidoctor.record.case import Case
from tests.check import fabric_trees as trees
from tests.check.fabric_trees import add_bond, add_cxi, add_efa, add_hfi, report
from tests.check.nodes import judged, record_of
from tests.check.test_rdma import LIBRARY, add_device
from tests.check.test_slingshot import UNAVAILABLE, checked, graded, told
from tests.support import causes, note_ids

READS = "FI_EFA_USE_DEVICE_RDMA=1"
PSM2, OPX = "FI_PROVIDER=psm2", "FI_PROVIDER=opx"


@pytest.mark.parametrize(
    ("settings", "has_read", "found", "notes"),
    [
        ("", False, [], []),
        (READS, True, [], []),
        (READS, None, [], []),
        (READS, False, [("wrong-provider", "confirmed")], []),
        (f"{READS} FI_PROVIDER=tcp", False, [], []),
        ("FI_EFA_USE_HUGE_PAGE=1", True, [], ["hugepage-shortage"]),
        ("FI_EFA_MTU_SIZE=8000", True, [], ["setting-ignored"]),
        ("FI_PROVIDER=efa FI_EFA_IFACE=rdmap0s6", True, UNAVAILABLE, []),
    ],
)
def test_efa_and_its_settings(tmp_path, settings, has_read, found, notes):
    add_efa(tmp_path)
    trial, memory = VerbsTrial(has_rdma_read=has_read), {"HugePages_Total": 0}
    diagnosis = checked(tmp_path, settings, trial=trial, memory=memory)
    assert (graded(diagnosis), note_ids(diagnosis)) == (found, notes)
    if settings == READS and found:
        assert diagnosis.findings[0].remedies[0].settings == {"FI_EFA_USE_DEVICE_RDMA": "0"}


def test_efa_obeys_memlock_and_needs_its_file(tmp_path):
    add_efa(tmp_path)
    assert causes(checked(tmp_path, "", limits={"memlock": Limit(65536, 65536)})) == [
        "memlock-limit"
    ]
    (tmp_path / "dev/infiniband/uverbs0").unlink()
    assert graded(checked(tmp_path, "")) == UNAVAILABLE


def test_an_efa_device_of_another_generation_is_odd(tmp_path):
    names = {"n1": "0xefa1", "n2": "0xefa1", "n3": "0xefa0"}
    for name, pci_id in names.items():
        add_efa(tmp_path / name, pci_id=pci_id)
    diagnosis = judged([report(tmp_path / name, name=name) for name in names])
    assert (causes(diagnosis), note_ids(diagnosis)) == ([], ["odd-node"])
    assert "0xefa0" in diagnosis.notes[0].text


def test_an_efa_device_is_asked_for_rdma_read(tmp_path, monkeypatch):
    # The offsets are those of vendor_id in ibv_device_attr, and of device_caps.
    source = LIBRARY.replace("void *attributes) {", "unsigned *words) { words[24] = 0x1d0f;")
    source += """int efadv_query_device(char *context, unsigned *words, unsigned size) {
        words[6] = strcmp(context, "healthy") ? 2 : 3; return size != 32; }"""
    library = str(tmp_path / "libefa.so")
    build = ["cc", "-shared", "-fPIC", "-o", library, "-xc", "-"]
    subprocess.run(build, input=source, text=True, check=True)
    monkeypatch.setattr(efa, "LIBRARY", library)
    trials = verbs.try_devices({"healthy": 1, "limited": 1}, library)
    assert [each.has_rdma_read for each in trials.values()] == [True, False]


@pytest.mark.parametrize(
    ("stack", "settings", "ranks", "free", "certainty"),
    [
        (trees.MPICH, PSM2, 40, 40, None),
        (trees.MPICH, PSM2, 41, 40, "confirmed"),
        (trees.MPICH, f"{PSM2} PSM2_MULTI_EP=0", 80, 40, None),
        (trees.MPICH, OPX, 80, 40, "confirmed"),
        (trees.MPICH, f"{OPX} FI_OPX_CONTEXT_SHARING=1", 80, 40, None),
        (trees.MPICH, OPX, 20, 19, "likely"),
        (trees.MPICH, "FI_PROVIDER=verbs", 80, 0, None),
        (trees.OPENMPI, "", 320, 40, None),
        (trees.OPENMPI, "", 321, 40, "confirmed"),
        (trees.OPENMPI, "PSM2_SHAREDCONTEXTS=no", 80, 40, "confirmed"),
        (trees.OPENMPI, "", 20, 10, "likely"),
        (trees.OPENMPI, "PSM2_MAX_CONTEXTS_PER_JOB=10", 20, 10, None),
        (trees.OPENMPI, "PSM2_RANKS_PER_CONTEXT=2", 20, 10, None),
        (trees.stack("intelmpi", "2021.8"), PSM2, 80, 40, None),
    ],
)
def test_omni_path_has_a_context_for_each_rank(tmp_path, stack, settings, ranks, free, certainty):
    add_hfi(tmp_path, total=40, free=free)
    diagnosis = checked(tmp_path, settings, stack=stack, ranks=ranks)
    assert graded(diagnosis) == [("adapter-limit", certainty)] * bool(certainty)


@pytest.mark.parametrize(
    ("settings", "cure"), [(PSM2, "PSM2_MULTI_EP"), (OPX, "FI_OPX_CONTEXT_SHARING")]
)
def test_the_first_remedy_shares_contexts_and_cures(tmp_path, settings, cure):
    add_hfi(tmp_path)
    first = checked(tmp_path, settings, ranks=80).findings[0].remedies[0]
    assert causes(checked(tmp_path, f"{settings} {cure}={first.settings[cure]}", ranks=80)) == []


def test_a_second_adapter_counts_only_while_it_is_up_and_allowed(tmp_path):
    for name, state in ("up", "4: ACTIVE"), ("down", "1: DOWN"):
        add_hfi(tmp_path / name, 0)
        add_hfi(tmp_path / name, 1, state=state)
    assert causes(checked(tmp_path / "up", PSM2, ranks=80)) == []
    assert causes(checked(tmp_path / "up", f"{PSM2} HFI_UNIT=1", ranks=80)) == ["adapter-limit"]
    assert causes(checked(tmp_path / "down", PSM2, ranks=80)) == ["adapter-limit"]


def test_omni_paths_own_file_matters_to_its_own_libraries(tmp_path):
    add_hfi(tmp_path, has_file=False)
    assert graded(checked(tmp_path, OPX)) == UNAVAILABLE
    assert causes(checked(tmp_path, "FI_PROVIDER=verbs")) == []
    assert causes(checked(tmp_path, "", stack=trees.OPENMPI, nodes=1)) == []
    (tmp_path / "dev/hfi1_0").mkdir()
    assert "cannot open /dev/hfi1_0" in told(checked(tmp_path, "", stack=trees.OPENMPI))


def test_an_omni_path_port_without_a_fabric_manager(tmp_path):
    add_hfi(tmp_path, state="2: INIT")
    assert graded(checked(tmp_path, PSM2)) == UNAVAILABLE


@pytest.mark.parametrize(
    ("bond", "words"),
    [
        ({}, None),
        ({"mode": "active-backup 1"}, None),
        ({"links": ("down", "up")}, "ens1f0 has no link. Jobs run with less bandwidth"),
        ({"mode": "active-backup 1", "links": ("up", "down")}, "fail over"),
        ({"speeds": (100000, 25000)}, "ens1f1 runs at 25 Gb/s and not 100"),
        ({"groups": (1, 2)}, "ens1f1 is outside the LACP group"),
    ],
)
def test_a_bond_that_carries_traffic_is_a_note_at_most(tmp_path, bond, words):
    add_bond(tmp_path, **bond)
    diagnosis = checked(tmp_path, "FI_PROVIDER=verbs")
    assert (causes(diagnosis), note_ids(diagnosis)) == ([], ["rdma-bond-degraded"] * bool(words))
    assert (words or "") in told(diagnosis)
    assert note_ids(checked(tmp_path, "FI_PROVIDER=tcp")) == []


def test_a_bond_with_no_link_is_a_fault_unless_infiniband_carries_the_job(tmp_path):
    add_bond(tmp_path, links=("down", "down"))
    diagnosis = checked(tmp_path, "FI_PROVIDER=verbs")
    assert graded(diagnosis) == UNAVAILABLE
    assert "ens1f0 has no link and ens1f1 has no link" in told(diagnosis)
    add_device(tmp_path, "mlx5_2", 1)
    spared = checked(tmp_path, "FI_PROVIDER=verbs")
    assert (causes(spared), note_ids(spared)) == ([], [])


@pytest.mark.parametrize("stack", [trees.MPICH, trees.OPENMPI])
@pytest.mark.parametrize(("add", "provider"), [(add_cxi, "cxi"), (add_efa, "efa")])
@pytest.mark.parametrize("settings", ["", "FI_PROVIDER=psm3"])
def test_no_remedy_leads_off_the_network_unannounced(tmp_path, stack, add, provider, settings):
    add(tmp_path)
    add_device(tmp_path, "mlx5_0", 1, layer="Ethernet")
    knowledge = load_knowledge()
    record = record_of([report(tmp_path, settings, stack=stack)])
    adviser = Adviser(ParsedCase(Case(records=[record]), knowledge))
    tried = {
        cause.id: [x.settings for x in adviser.remedies(cause) if not x.needs_unseen_component]
        for cause in knowledge.causes.values()
    }
    changes = {change for each in tried.values() for x in each for change in x.items()}
    assert not changes & {
        *(("FI_PROVIDER", name) for name in ("verbs", "mlx", "psm2", "opx")),
        ("OMPI_MCA_pml", "ucx"),
        ("OMPI_MCA_mtl", "^ofi"),
        ("RDMAV_HUGEPAGES_SAFE", "1"),
    }
    assert {"FI_PROVIDER": provider} in tried["wrong-provider"]


def test_the_abort_for_rdma_read_is_explained_and_cured():
    line = f"{READS} was set by user, but EFA device has no rdma-read capability."
    (finding,) = explain_text(line).findings
    assert finding.remedies[0].settings == {"FI_EFA_USE_DEVICE_RDMA": "0"}
