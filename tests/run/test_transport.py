"""A job's transport and slow-transport, on made-up records of what the lab cannot produce."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from mpidoctor.diagnose.judge import judge
from mpidoctor.diagnose.next_step import next_step
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe.environment import added_settings
from mpidoctor.probe.records.node import UNLIMITED, Inside, Limit
from mpidoctor.probe.records.rdma import Device, Port, Rdma
from mpidoctor.probe.records.stack import FastPaths, Libfabric, Mpi, Setting, Stack, Ucx
from mpidoctor.probe.records.watch import Exit, NodeState, Process, Sample, Start, Traffic, Usage
from mpidoctor.record import store
from mpidoctor.record.case import Case
from mpidoctor.record.record import Ending, MpiTrial, Record
from mpidoctor.record.submission import Submission
from mpidoctor.record.watch import Watch
from mpidoctor.report.lead import lead_of
from tests.check.nodes import GIB, node, record_of
from tests.support import ROOT, causes, note_ids

UVERBS = "/dev/infiniband/uverbs0"
PORT = Port(1, "ACTIVE", "LinkUp", "InfiniBand", "100 Gb/sec (4X EDR)")
INFINIBAND = Device("mlx5_0", "mlx5_core", ports=[PORT], uverbs=UVERBS, access="ok")
PATHS = FastPaths(["pml_ucx", "mtl_ofi"], True, True, False, ["efa", "irdma", "mlx5"])
OPENMPI = Stack(origin="rank", mpi=Mpi("/x/libmpi.so", "openmpi", "4.1.4"), fast_paths=PATHS)
MPICH = replace(
    OPENMPI,
    mpi=Mpi("/x/libmpi.so", "mpich", "4.2.0", "ch4:ucx"),
    ucx=Ucx("/x/libucp.so"),
    libfabric=Libfabric("/x/libfabric.so"),
)
BETWEEN_RANKS = Traffic([], 0, GIB, 0, 1, {"7": GIB})
SITE_FILE = "/etc/openmpi/openmpi-mca-params.conf"


def ethernet(gbits):
    return replace(INFINIBAND, ports=[replace(PORT, link_layer="Ethernet", rate=f"{gbits} Gb/sec")])


def with_file(stack, name, value, **more):
    return replace(stack, settings=[Setting(name, value, SITE_FILE, **more)])


def built(stack, **paths):
    return replace(stack, fast_paths=replace(PATHS, **paths))


def device_of(stack, device):
    return replace(stack, mpi=replace(stack.mpi, device=device))


DEBIAN = with_file(OPENMPI, "OMPI_MCA_pml", "^ucx")


def watch(name, traffic=BETWEEN_RANKS, packets=0, pinned=0, ranks=1, device=INFINIBAND, **report):
    report = node(name, **{"rdma": Rdma([device] if device else []), "stack": DEBIAN, **report})
    after, pids = NodeState(rdma_packets=packets, ip_bytes=GIB), range(1, ranks + 1)
    return Watch(
        start=Start(name, 1000.0, NodeState(rdma_packets=0, ip_bytes=0)),
        report=report,
        processes={pid: Process(pid, pid, "app", report.limits, is_mpi=True) for pid in pids},
        samples=[Sample(n, after, [Usage(1, 9000, pinned_kib=pinned)]) for n in range(9)],
        exits={pid: Exit(pid, 9.0, after, code=0) for pid in pids},
        traffic=traffic,
        has_ended=True,
    )


def case_of(*watches, options=(), status=0):
    command = ["mpirun", *options, "./app"]
    manifest = store.new_manifest("run", Submission(command=command, launcher="openmpi"))
    manifest.ending = Ending(status=status, seconds=9)
    return Case(records=[Record(manifest=manifest, watches=list(watches))])


def judged(*watches, **job):
    return judge(case_of(*watches, **job), load_knowledge())


def pair(**both):
    return watch("n1", **both), watch("n2", **both)


@pytest.mark.parametrize(
    ("both", "reason", "settings"),
    [
        ({}, f"{SITE_FILE} sets pml = ^ucx", {"OMPI_MCA_pml": "ucx"}),
        (
            {"stack": with_file(OPENMPI, "OMPI_MCA_pml", "ob1", beats_environment=True)},
            "beats a user's own",
            {},
        ),
        ({"stack": with_file(MPICH, "UCX_TLS", "tcp,sm")}, "no RDMA transport", {"UCX_TLS": "all"}),
        (
            {
                "stack": with_file(OPENMPI, "OMPI_MCA_mtl", "^ofi"),
                "device": replace(INFINIBAND, driver="efa"),
            },
            "turns the ofi MTL off",
            {"OMPI_MCA_pml": "cm", "OMPI_MCA_mtl": "ofi"},
        ),
        (
            {"stack": OPENMPI, "device": replace(INFINIBAND, driver="irdma")},
            "ucx PML withdraws",
            {"OMPI_MCA_opal_common_ucx_devices": "any"},
        ),
        ({"stack": built(OPENMPI, openmpi_components=[])}, "built without UCX", {}),
        ({"stack": replace(device_of(MPICH, "ch3:nemesis"), libfabric=None)}, "built without", {}),
        ({"stack": built(MPICH, ucx_has_verbs=False)}, "no module for verbs", {}),
        (
            {"stack": built(device_of(MPICH, "ch4:ofi ucx"), libfabric_has_verbs=False)},
            "no verbs provider",
            {"MPIR_CVAR_CH4_NETMOD": "ucx"},
        ),
        ({"stack": built(MPICH, verbs_providers=[])}, "no provider library for mlx5_0", {}),
        ({"stack": built(MPICH, lacks_libibverbs=True)}, "needs libibverbs", {}),
        ({"stack": MPICH, "device": replace(INFINIBAND, access="EACCES")}, "cannot open", {}),
        ({"stack": MPICH, "inside": Inside(hidden_devices=["mlx5_0"])}, "was not given", {}),
        (
            {"stack": MPICH, "limits": {"memlock": Limit(65536, UNLIMITED)}},
            "only 64 KiB",
            {"ULIMIT_L": "unlimited"},
        ),
        ({"stack": MPICH, "limits": {"memlock": Limit(65536, 65536)}}, "only 64 KiB", {}),
    ],
)
def test_each_reason_is_named_with_its_own_remedy(both, reason, settings):
    diagnosis = judged(*pair(**both))
    (finding,) = diagnosis.findings
    assert (diagnosis.transport, finding.cause) == ("tcp", "slow-transport")
    assert (finding.confidence, finding.nodes) == ("confirmed", "n[1-2]")
    assert reason in finding.summary
    assert finding.remedies[0].settings == settings
    assert len(finding.remedies) <= 2


def test_the_node_whose_port_is_down_is_named():
    down = replace(INFINIBAND, ports=[replace(PORT, state="DOWN")])
    (finding,) = judged(watch("n1", stack=MPICH), watch("n2", stack=MPICH, device=down)).findings
    assert (finding.nodes, "mlx5_0 port 1 is DOWN" in finding.summary) == ("n2", True)


def test_every_obstacle_is_listed():
    (finding,) = judged(*pair(limits={"memlock": Limit(65536, UNLIMITED)})).findings
    assert [list(each.settings) for each in finding.remedies] == [["OMPI_MCA_pml"], ["ULIMIT_L"]]


def test_without_a_reason_less_is_claimed():
    (finding,) = judged(*pair(stack=OPENMPI)).findings
    assert (finding.confidence, "no reason was found" in finding.summary) == ("likely", True)


@pytest.mark.parametrize(
    "setting",
    """OMPI_MCA_btl=self,vader,tcp OMPI_MCA_pml=ob1 OMPI_MCA_pml=^ucx UCX_TLS=tcp,self UCX_TLS=^ib
    UCX_TLS=^rc,ud,dc UCX_NET_DEVICES=eth0 FI_PROVIDER=tcp;ofi_rxm FI_PROVIDER=^verbs
    I_MPI_OFI_PROVIDER=sockets I_MPI_FABRICS=shm:tcp MPIR_CVAR_NEMESIS_NETMOD=tcp
    NCCL_IB_DISABLE=1""".split(),  # noqa: SIM905
)
def test_a_job_that_asked_for_tcp_is_not_reported(setting):
    variables = dict([setting.split("=")])
    scripted = [changed(each, rank_settings=variables) for each in pair()]
    typed = judged(*pair(), options=["env", setting])
    for diagnosis in (judged(*pair(environment=variables)), judged(*scripted), typed):
        assert (diagnosis.transport, causes(diagnosis)) == ("tcp", [])


@pytest.mark.parametrize(
    "setting",
    ["OMPI_MCA_btl=^openib", "OMPI_MCA_btl_tcp_if_include=ib0", "UCX_TLS=rc,tcp", "UCX_TLS=^dc"],
)
def test_a_setting_that_leaves_the_fast_path_open_is_no_wish_for_tcp(setting):
    assert causes(judged(*pair(environment=dict([setting.split("=")])))) == ["slow-transport"]


def test_an_ethernet_card_counts_only_when_it_is_meant_for_rdma():
    ordinary, fast = (judged(*pair(device=ethernet(gbits))) for gbits in (25, 200))
    assert (causes(ordinary), "slow-transport" in note_ids(ordinary)) == ([], False)
    assert (causes(fast), "slow-transport" in note_ids(fast)) == ([], True)
    (finding,) = judged(*pair(device=ethernet(25), environment={"UCX_IB_GID_INDEX": "3"})).findings
    assert finding.confidence == "likely"


def test_nodes_without_the_fast_network_get_a_note():
    diagnosis = judged(watch("n1"), watch("n2", device=None))
    assert (causes(diagnosis), "slow-transport" in note_ids(diagnosis)) == ([], True)


def test_tcp_to_a_server_or_the_launcher_is_not_the_transport():
    watches = [
        watch(name, Traffic([UVERBS], 0, GIB, 0, 1, {name: GIB}), packets=900, pinned=80000)
        for name in ("n1", "n2")
    ]
    diagnosis = judged(*watches)
    assert (diagnosis.transport, causes(diagnosis)) == ("rdma", [])


def test_tcp_over_infiniband_moves_the_counters_and_is_still_tcp():
    held = {"traffic": replace(BETWEEN_RANKS, devices=[UVERBS]), "packets": 10**6, "pinned": 4000}
    assert causes(judged(*pair(**held))) == ["slow-transport"]
    # With nothing in its way, the library may be on RDMA and the sockets the program's own.
    assert causes(judged(*pair(**held, stack=OPENMPI))) == []


def test_one_node_uses_shared_memory_whatever_its_adapter_counts():
    diagnosis = judged(watch("n1", Traffic([UVERBS], 0, 0), packets=900, pinned=80000, ranks=2))
    assert (diagnosis.transport, causes(diagnosis)) == ("shared-memory", [])
    assert causes(judged(watch("n1", Traffic([], GIB, 0, 2), ranks=2))) == []
    assert judged(watch("n1")).transport is None


def test_slingshot_is_not_taken_for_tcp():
    slingshot = Rdma([ethernet(25)], other_adapters=["cxi0"])
    assert judged(*pair(traffic=Traffic(["/dev/cxi0"], 0, 0), rdma=slingshot)).transport == "rdma"
    assert judged(*pair(traffic=None, rdma=slingshot)).transport is None


@pytest.mark.parametrize("log", ["shm-space.openmpi.log", "none.openmpi-crash.log"])
def test_it_stands_beside_a_failure(log):
    knowledge, told = load_knowledge(), []
    for options in ([], ["--mca", "pml", "ob1"]):
        reader = LogReader(knowledge)
        with (ROOT / "tests" / "logs" / log).open("rb") as file:
            reader.read_stream(log, file)
        case = changed(case_of(*pair(), options=options, status=1), log=reader.evidence)
        diagnosis = judge(case, knowledge)
        step = next_step(diagnosis, case, ["record"], knowledge)
        told.append((causes(diagnosis), lead_of(diagnosis, "", None, [], [])[0], step.why))
    (slow, *beside), (plain, *alone) = told
    assert (slow, beside) == ([*plain, "slow-transport"], alone)


def test_the_mpi_trial_is_judged_alike():
    def checked(**report):
        record = record_of([node(rdma=Rdma([INFINIBAND]), stack=DEBIAN, **report)])
        record.manifest.mpi_trial = MpiTrial(
            compiler="mpicc", exit_status=0, processes=2, world_size=2, transports={"tcp": 2}
        )
        return judge(Case(records=[record]), load_knowledge())

    assert "sets pml = ^ucx" in checked().findings[0].summary
    assert causes(checked(environment={"OMPI_MCA_btl": "tcp,self"})) == []


def test_a_scripts_settings_are_seen_under_both_of_mvapichs_prefixes():
    settings = {"MV2_IBA_HCA": "mlx5_1", "MVP_IBA_HCA": "mlx5_1"}
    assert added_settings({**settings, "EDITOR": "vi"}) == settings
