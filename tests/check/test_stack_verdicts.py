"""Verdicts on stacks that Debian does not ship."""

from dataclasses import replace

import pytest
from msgspec.structs import asdict

from mpidoctor.detect.evidence.route.choose import job_on, routes_of
from mpidoctor.detect.network.psm3 import would_use_affected_psm3
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Device, Port, Rdma
from mpidoctor.probe.records.stack import Libfabric, Mpi, Program, Stack
from mpidoctor.record.submission import Submission
from tests.check.nodes import judged, signals_of

MPICH = Mpi(product="mpich", version="4.1.2", device="ch4:ofi", pmi=["pmi1"])
INTEL = Mpi(product="intelmpi", version="2021.8", device="ch4:ofi", pmi=["pmi1"])
OPENMPI = Mpi(product="openmpi", version="5.0.1", pmi=["pmix"])
OLD = Libfabric(version="1.18.0", providers=["ofi_rxm", "psm3", "verbs"], has_psm3=True)


def node(mpi, environment=(), origin="program", **fields):
    stack = Stack(mpi=mpi, origin=origin, **fields)
    return NodeReport(name="n1", environment=dict(environment), stack=stack)


def srun(*options, default="(null)", types=("none", "pmi2", "pmix_v4")):
    return Submission(
        command=["srun", *options],
        launcher="srun",
        slurm={"MpiDefault": default},
        pmi_types=list(types),
    )


def results(*arguments):
    return [each.grade.value for each in signals_of("software", *arguments)]


@pytest.mark.parametrize(
    ("report", "submission", "expected"),
    [
        (node(MPICH), srun(), ["proof"]),
        (node(MPICH, origin="path"), srun(), ["supports"]),
        (node(MPICH), srun("--mpi", "pmi2"), ["clears"]),
        (node(MPICH), srun("--mpi=pmix", default="pmi2"), ["proof"]),
        (node(MPICH, {"SLURM_MPI_TYPE": "pmi2"}), srun(), ["clears"]),
        (node(MPICH, program=Program("app")), srun("app", "--mpi=pmi2"), ["proof"]),
        (node(MPICH), srun(default="cray_shasta"), []),
        (node(OPENMPI), srun(default="pmix_v4"), []),
        (node(Mpi(product="mvapich", pmi=["libpmi"])), srun(), []),
    ],
)
def test_pmi_offered_against_needed(report, submission, expected):
    assert results(report, submission) == expected


def test_the_pmi_remedy_is_one_that_this_slurm_has():
    (found,) = judged([node(OPENMPI)], **asdict(srun())).findings
    assert "--mpi=pmix_v4" in found.remedies[0].text
    (found,) = judged([node(OPENMPI)], **asdict(srun(types=["none", "pmi2"]))).findings
    assert "own mpirun" in found.remedies[0].text


@pytest.mark.parametrize(
    ("mpi", "launcher", "version", "expected"),
    [
        (OPENMPI, "openmpi", "4.1.4", ["strong"]),
        (OPENMPI, "openmpi", "5.0.1", ["clears"]),
        (INTEL, "hydra", "4.0.2", []),
        (Mpi(product="mpich", pmi=["pmix"]), "openmpi", "5.0.1", []),
    ],
)
def test_launcher_versions(mpi, launcher, version, expected):
    assert results(node(mpi), Submission(launcher=launcher, launcher_version=version)) == expected


@pytest.mark.parametrize(
    ("installed", "expected"),
    [("4.2", ["strong"]), ("4.5.1", ["clears"]), ("4.10", ["supports"]), (None, [])],
)
def test_built_for_against_installed_ofed(installed, expected):
    report = replace(
        node(MPICH, built_for_ofed="4.5"),
        rdma=Rdma(ofed=installed and f"MLNX_OFED_LINUX-{installed}"),
    )
    assert results(report, Submission()) == expected


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("Verbs;ofi_rxm", []), ("^cxi", []), ("cxi", ["proof"]), ("cxi,verbs", ["note"])],
)
def test_providers_that_the_build_lacks(choice, expected):
    assert results(node(MPICH, {"FI_PROVIDER": choice}, libfabric=OLD), Submission()) == expected


@pytest.mark.parametrize(
    ("mpi", "libfabric", "environment", "expected"),
    [
        (MPICH, OLD, {}, True),
        (MPICH, Libfabric(embedded=True, has_psm3=True), {}, True),
        (MPICH, Libfabric(has_psm3=True), {}, None),
        (MPICH, Libfabric(version="1.21.0", has_psm3=True), {}, False),
        (MPICH, OLD, {"FI_PROVIDER": "^psm3"}, False),
        (MPICH, OLD, {"FI_PROVIDER": "verbs"}, False),
        (MPICH, OLD, {"FI_PSM3_UUID": "00FF007F-0000-0000-0000-00FF00FF00FF"}, False),
        (INTEL, OLD, {}, False),
        (INTEL, OLD, {"FI_PROVIDER": "psm3", "FI_PSM3_UUID": "ffffffff-ffff"}, True),
        (OPENMPI, OLD, {}, None),
        (OPENMPI, OLD, {"OMPI_MCA_mtl": "^ofi", "OMPI_MCA_btl": "self,sm"}, False),
    ],
)
def test_affected_psm3(mpi, libfabric, environment, expected):
    rdma = Rdma([Device("mlx5_0", ports=[Port(state="ACTIVE", link_layer="InfiniBand")])])
    report = replace(node(mpi, environment, libfabric=libfabric), rdma=rdma)
    assert would_use_affected_psm3(report, routes_of(job_on(report))[0]) is expected
