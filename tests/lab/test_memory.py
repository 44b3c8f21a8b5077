import pytest

from tests.lab import footprints

# Touching so many pages takes an emulated guest most of a minute.
pytestmark = pytest.mark.long


@pytest.mark.parametrize("arguments", ["window 300", "spike 150"])
def test_the_nodes_peak_is_within_5_percent_of_the_cgroups(guest, guest_dir, ompi5, arguments):
    memory, cgroup_bytes = footprints.of_the_ranks(guest, ompi5, arguments)
    assert cgroup_bytes > 300 << 20
    assert memory["peak_bytes_per_node"] == pytest.approx(cgroup_bytes, rel=0.05)


def test_a_jobs_own_cgroup_gives_what_a_request_must_cover(guest, guest_dir, ompi5):
    memory, cgroup_bytes = footprints.of_the_whole_job(guest, ompi5, "turns 300 0")
    assert memory["counted_bytes_per_node"] == pytest.approx(cgroup_bytes, rel=0.05)
