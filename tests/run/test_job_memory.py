import pytest

from mpidoctor.detect.evidence.directives import typed_size
from mpidoctor.detect.evidence.job_memory import memory_of
from mpidoctor.detect.evidence.memory_request import size_to_request
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.probe.records.node import CgroupLimit
from mpidoctor.probe.records.watch import CgroupMemory, Exit, NodeState
from mpidoctor.record.store import load_record
from tests.run.sized import CODE, KILLS_BY_SUM, MIB, holds, node, record, sample
from tests.support import ROOT


def measured(*watches, **options):
    return memory_of(WatchedJob(record(*watches, **options), []))


def peak(*samples, **options):
    return measured(node(*samples, **options)).fullest_node.peak_bytes / MIB


def cgroup(used, highest, cached=0, shared=0, is_jobs=True):
    return CgroupMemory(used << 10, cached << 10, shared << 10, highest << 10, is_jobs)


def test_the_parts_of_ranks_and_nodes():
    ranks = [holds(100, 50, pinned=20), holds(300, 50, pinned=20), holds(120, 50, pinned=20)]
    first = node(sample(*ranks, shared=50), sample(1, 1, 1))
    memory = measured(first, node(sample(40), sample(1), name="n2", first_rank=3))
    assert memory.largest_rank[:1] + memory.largest_rank[3:] == (1, 300 * MIB, 50 * MIB, 20 * MIB)
    assert memory.median_rank.peak_bytes == 150 * MIB
    assert memory.fullest_node[2:5] == (460 * MIB, 60 * MIB, 50 * MIB)


@pytest.mark.parametrize(
    ("node_gained", "exactly", "expected"),
    [(400, None, 400), (1600, None, 1600), (9000, None, 1600), (0, None, 400), (9000, 400, 400)],
    ids=["one-window", "own-parts", "neighbour-took", "neighbour-freed", "read-exactly"],
)
def test_shared_pages_count_once(node_gained, exactly, expected):
    ranks = [holds(10, 400)] * 4
    read = sample(*ranks, shared=node_gained, shared_once_kib=exactly and exactly << 10)
    around = sample(*ranks, shared=node_gained)
    assert peak(around, read, around, sample(1, 1, 1, 1)) == expected + 40


@pytest.mark.parametrize("has_marks", [True, False], ids=["new", "old"])
def test_a_spike_between_samples_is_caught(has_marks):
    after = sample(holds(100, mark=500), holds(100, mark=400))
    assert peak(sample(100, 100), after, sample(100, 100), has_marks=has_marks) == 900


def test_a_mark_from_an_exit_that_was_noticed_late_goes_with_its_last_sample():
    watch = node(sample(10, 10), sample(holds(10, mark=500)), sample(10))
    watch.add(Exit(1001, 2.5, NodeState(), peak_resident_kib=500 + CODE << 10))
    assert measured(watch).fullest_node.peak_bytes == 1000 * MIB


def test_spikes_at_different_times_are_not_added():
    first, second = sample(holds(100, mark=500), 100), sample(100, holds(100, mark=400))
    assert peak(sample(100, 100), first, second, sample(100, 100)) == 600


@pytest.mark.parametrize("has_marks", [True, False], ids=["new", "old"])
def test_memory_that_passes_from_rank_to_rank_is_not_added(has_marks):
    turns = [sample(500, 10), sample(10, 500), sample(10, 10)]
    assert peak(*turns, sample(10, 10), has_marks=has_marks) == 510


def test_a_window_that_was_filled_and_freed_between_samples_is_still_shared():
    half = sample(holds(10, 200), holds(10, 200), shared=200)
    assert peak(half, sample(holds(10, mark=410), holds(10, mark=410))) == 420


def test_the_cgroups_peak_tells_spikes_of_one_interval_apart():
    before = sample(100, 100, cgroup=cgroup(240, 340, cached=100, is_jobs=False))
    ranks = holds(100, mark=500), holds(100, mark=500)
    after = sample(*ranks, cgroup=cgroup(240, 740, cached=100, is_jobs=False))
    assert peak(before, after, after) == 600


@pytest.mark.parametrize(("is_jobs", "expected"), [(True, 800), (False, 510)])
def test_only_the_jobs_own_cgroup_shows_a_spike_under_the_ranks_marks(is_jobs, expected):
    def at(used, highest):
        return cgroup(used, highest, is_jobs=is_jobs)

    turns = [sample(500, 10, cgroup=at(550, 550)), sample(10, 500, cgroup=at(550, 550))]
    quiet, later = sample(10, 10, cgroup=at(60, 550)), sample(10, 10, cgroup=at(60, 840))
    assert peak(*turns, quiet, later, later) == expected


def test_cached_files_are_no_spike():
    before, after = (sample(100, cgroup=cgroup(140, 140 + x, cached=x)) for x in (0, 3000))
    assert peak(before, after, after) == 100


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"MEM_PER_NODE": 4000}, (4000, "--mem")),
        (
            {"MEM_PER_CPU": 500, "JOB_CPUS_PER_NODE": "8(x2)", "CPUS_ON_NODE": 2},
            (4000, "--mem-per-cpu"),
        ),
        (
            {"MEM_PER_CPU": 500, "JOB_CPUS_PER_NODE": "8,4", "CPUS_ON_NODE": 4},
            (2000, "--mem-per-cpu"),
        ),
        ({"MEM_PER_GPU": 3000, "GPUS_ON_NODE": 2}, (6000, "--mem-per-gpu")),
        ({"MEM_PER_CPU": 500}, None),
        ({"MEM_PER_NODE": 0}, None),
        ({"MEM_PER_NODE": "-1e9"}, None),
    ],
)
def test_slurms_request(variables, expected):
    request = measured(node(sample(9), sample(9), slurm=variables)).fullest_node.request
    assert (request and (request.bytes / MIB, request.option)) == expected


@pytest.mark.parametrize(("used", "expected"), [(30, 2000 * MIB), (900, None)])
def test_a_cgroups_limit_is_the_request_unless_others_are_in_it(used, expected):
    start = NodeState(cgroups=[CgroupLimit("memory", "/sys/fs/cgroup/a", 2000 * MIB, used * MIB)])
    request = measured(node(sample(9), sample(9), start=start)).fullest_node.request
    assert (request and request.bytes) == expected


@pytest.mark.parametrize(
    ("settings", "requested", "is_summed"),
    [
        (KILLS_BY_SUM, 4000, True),
        ({**KILLS_BY_SUM, "JobAcctGatherParams": "UsePss,OverMemoryKill"}, 4000, False),
        ({"JobAcctGatherType": "jobacct_gather/linux"}, 4000, False),
        ({}, 4000, True),
        ({}, 1000, False),
    ],
)
def test_the_size_covers_what_slurm_counts(settings, requested, is_summed):
    others = {"others_anonymous_kib": 25 << 10, "others_resident_kib": 70 << 10}
    held = sample(*[holds(10, 400)] * 4, shared=400, **others)
    memory = measured(node(held, held, slurm={"MEM_PER_NODE": requested}), settings=settings)
    assert memory.fullest_node.peak_bytes == 440 * MIB
    assert memory.counted_bytes / MIB == (4 * (410 + CODE) + 70 if is_summed else 440 + 25)
    assert memory.suggested_bytes >= 1.2 * memory.counted_bytes


@pytest.mark.parametrize("ending", [{"status": 1}, {"timed_out": True}, {"stopped_at": 5.0}])
def test_a_run_that_was_cut_short_suggests_nothing(ending):
    assert measured(node(sample(900), sample(900)), **ending).suggested_bytes is None


@pytest.mark.parametrize(
    ("mib", "typed"), [(1, "200M"), (750, "900M"), (751, "950M"), (3000, "3600M"), (90_000, "106G")]
)
def test_sizes_are_rounded_up_as_one_types_them(mib, typed):
    assert typed_size(size_to_request(mib * MIB)) == typed


def test_a_record_of_the_first_format():
    job = WatchedJob(load_record(ROOT / "tests/records/1-run-open-files-limit"), [])
    largest = max(rank.peak("resident_kib") for rank in job.processes) << 10
    assert 0 < memory_of(job).largest_rank.peak_bytes < largest
