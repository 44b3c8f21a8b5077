"""A failure in MPI_Init: a status that the launcher lost, a Q_Key tried again, unlike layers."""

import io
from dataclasses import replace

import pytest

from mpidoctor.diagnose.judge import judge
from mpidoctor.experiment.verdict import Judged
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe.records.stack import Mpi, Stack
from mpidoctor.record.case import Case
from mpidoctor.record.record import Ending
from mpidoctor.record.start import StartLook
from tests.check.cards import ib, libfabric, mpich, node_of
from tests.check.nodes import judged, node, record_of
from tests.support import causes

ABORT = "Abort(337761679): Fatal error in internal_Init: Other MPI error, error stack:\n"
REFUSED = "n1:rank0.app: Failed to modify UD QP to INIT on mlx5_0: Operation not permitted\n"
NO_MEMORY = "OFI endpoint open failed (ofi_init.c:982:create_vni_context:Cannot allocate memory)\n"


def ran(output, status, refused_on=()):
    knowledge, record = load_knowledge(), record_of([])
    record.manifest.verb, record.manifest.ending = "run", Ending(status=status, seconds=1)
    record.manifest.start = StartLook(qkey_refused_on=list(refused_on))
    reader = LogReader(knowledge)
    reader.read_stream("output.log", io.BytesIO(output.encode()))
    case = Case(log=reader.evidence, records=[record])
    return Judged(case, judge(case, knowledge), knowledge)


@pytest.mark.parametrize(
    ("output", "has_passed"),
    [
        (ABORT, False),
        (ABORT.replace("):", ") on node 1 (rank 1 in comm 0):"), False),
        ("[n1:4021] Read -1, expected 4000000, errno = 1\n", True),
        ("Aborting the line search: fatal error in step 3 was avoided\n", True),
    ],
)
def test_an_abort_with_status_0_is_no_pass(output, has_passed):
    assert (ran(output, 0).failure() is None) == has_passed


@pytest.mark.parametrize(("cards", "is_advised"), [([], True), ([ib()], False)])
def test_a_check_without_an_adapter_cannot_tell_that_verbs_is_missing(cards, is_advised):
    checked = node_of(mpich(libfabric=libfabric("1.18.0", "psm3 tcp")), cards, name="login1")
    knowledge = load_knowledge()
    reader = LogReader(knowledge)
    reader.read_stream("job.out", io.BytesIO((REFUSED + ABORT + NO_MEMORY).encode()))
    case = Case(log=reader.evidence, records=[record_of([checked])], has_output=True)
    finding = judge(case, knowledge).findings[0]
    assert ({"FI_PROVIDER": "verbs"} in [x.settings for x in finding.remedies]) == is_advised


@pytest.mark.parametrize(
    ("output", "status", "refused_on", "is_confirmed"),
    [
        (REFUSED + ABORT + NO_MEMORY, 143, ["n1"], True),
        (REFUSED + ABORT + NO_MEMORY, 0, ["n1", "n2"], True),
        (REFUSED + ABORT + NO_MEMORY, 143, [], False),
        (ABORT + NO_MEMORY, 143, ["n1"], False),
        (REFUSED, 0, ["n1"], False),
    ],
    ids=["refused", "status-lost", "accepted", "bare-enomem", "survived"],
)
def test_the_trial_confirms_only_a_refusal_that_ended_the_job(
    output, status, refused_on, is_confirmed
):
    findings = ran(output, status, refused_on).diagnosis.findings
    confirmed = [each.cause for each in findings if each.confidence == "confirmed"]
    assert confirmed == (["privileged-qkey"] if is_confirmed else [])


@pytest.mark.parametrize(
    ("product", "odd", "is_conflict"),
    [
        ("openmpi", "ob1", True),
        ("openmpi", "^ucx,cm", True),
        ("openmpi", "ucx,ob1", False),
        ("openmpi", "ucx,monitoring", False),
        ("openmpi", "^cm", False),
        ("openmpi", "", False),
        ("mpich", "ob1", False),
    ],
)
def test_nodes_conflict_only_if_they_have_no_layer_in_common(product, odd, is_conflict):
    plain = node(stack=Stack(origin="program", mpi=Mpi(path="libmpi.so", product=product)))
    pmls = {"n1": odd, "n2": "ucx", "n3": "ucx"}
    diagnosis = judged(
        [replace(plain, name=x, host=x, environment={"OMPI_MCA_pml": pmls[x]}) for x in pmls]
    )
    assert ("component-conflict" in causes(diagnosis)) == is_conflict
    if is_conflict:
        assert diagnosis.findings[0].nodes == "n1"
        assert diagnosis.findings[0].remedies[0].settings == {"OMPI_MCA_pml": "ucx"}
