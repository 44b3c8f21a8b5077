"""A limit refuses rank 0 the queue pair to its second peer, across the two guests."""

import shutil

import pytest

from tests.facilities import stacks
from tests.facilities.two_guests import RDMA_CGROUP
from tests.support import excluded, explained, found

HOSTS = "-H node01,node02:2 --bind-to none"
SHARED_QUEUES = "P,128,256,192,128:S,12288,128,64,32:S,65536,128,64,32"
# 256 MiB of buffers for each peer.
DEEP_QUEUES = "P,128,256,192,128:P,65536,4096"


@pytest.fixture(scope="module")
def jobs(two_guests, roce):
    openib = stacks.openib(two_guests.node01.new_folder("openib")).build("new_peer")
    over_openib = f"mpirun.openmpi {HOSTS} -x HWLOC_PLUGINS_PATH {stacks.openib_options()}"
    ompi5 = roce["openmpi5"].stack
    over_ucx = ompi5.launcher.replace("-np 2 --oversubscribe", f"{HOSTS} -x UCX_IB_GID_INDEX=1")
    return {
        "openib": f"{over_openib} --mca btl_openib_receive_queues {SHARED_QUEUES} {openib}",
        "openib-deep": f"{over_openib} --mca btl_openib_receive_queues {DEEP_QUEUES} {openib}",
        "ucx": f"{ompi5.prefix}/bin/{over_ucx} {ompi5.build('new_peer')}",
    }


@pytest.fixture
def folder(two_guests):
    return two_guests.node01.new_folder("test")


@pytest.fixture
def run(two_guests, jobs, folder):
    def watch(stack, limit):
        script = f"mpidoctor run --out record -- {jobs[stack]} {limit} {RDMA_CGROUP}"
        done = two_guests.run(script, folder, "rdma-cgroup")
        assert "rank 0 reached rank 1" in done.stdout, done.stdout + done.stderr
        return done, explained(folder / "record")

    return watch


def sure(document):
    return {cause: grade for cause, grade in found(document) if grade != "possible"}


def told(document, cause, part):
    finding = next(each for each in document["findings"] if each["cause"] == cause)
    return [each["text"] for each in finding[part]]


@pytest.mark.reproduces
@pytest.mark.parametrize(
    ("stack", "limit", "cause", "arithmetic", "advice"),
    [
        ("openib", "address-space", "address-space-limit", "2 peers x 3 queue pairs", "ulimit -v"),
        pytest.param(
            *("ucx", "address-space", "address-space-limit", "2 peers x 1 queue pair", "ulimit -v"),
            marks=pytest.mark.long,
        ),
        pytest.param(
            *("ucx", "rdma-cgroup", "adapter-limit", "2 peers x 1 queue pair", "rdma.max"),
            marks=pytest.mark.long,
        ),
    ],
    ids=["openib-address-space", "ucx-address-space", "ucx-rdma-cgroup"],
)
def test_the_limit_that_refused_a_queue_pair_is_confirmed(
    run, folder, stack, limit, cause, arithmetic, advice
):
    _, document = run(stack, limit)
    assert sure(document) == {cause: "confirmed"}
    assert (document["findings"][0]["nodes"], document["findings"][0]["ranks"]) == ("node01", "0")
    assert any(arithmetic in text for text in told(document, cause, "evidence"))
    assert advice in told(document, cause, "remedies")[0]
    assert limit != "address-space" or "queue-pair-memory" in excluded(document)
    # The output alone cannot tell which limit it was, unless the errno does.
    bare = explained(shutil.copy(folder / "record" / "output.log", folder / "job.log"))
    assert cause in dict(found(bare))
    assert sure(bare) == ({cause: "likely"} if limit == "rdma-cgroup" else {})


@pytest.mark.long
@pytest.mark.reproduces("queue-pair-memory")
def test_connections_are_blamed_when_they_filled_the_limit(run):
    _, document = run("openib-deep", "address-space")
    assert sure(document) == {"queue-pair-memory": "confirmed", "address-space-limit": "confirmed"}
    assert "1 of 2 peers" in told(document, "queue-pair-memory", "evidence")[0]
    assert "shared receive queue" in told(document, "queue-pair-memory", "remedies")[0]


@pytest.mark.parametrize("stack", ["openib", pytest.param("ucx", marks=pytest.mark.long)])
def test_without_the_limit_the_same_job_is_clean(run, stack):
    done, document = run(stack, "none")
    assert (done.returncode, "reached rank 2" in done.stdout) == (0, True), done.stderr
    assert found(document) == []
