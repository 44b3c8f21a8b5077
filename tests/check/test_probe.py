import json
import random
import subprocess
import sys

import pytest

from mpidoctor.probe import frames
from mpidoctor.probe.cgroups import cgroup_folders, cgroup_limits
from mpidoctor.probe.environment import kept_variables
from mpidoctor.probe.hiding import hidden_words
from mpidoctor.probe.node import read_state
from mpidoctor.probe.records.node import UNLIMITED, Limit
from mpidoctor.probe.system import System


def tree(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return System(str(root))


def limits(system):
    found = cgroup_limits(system, cgroup_folders(system))
    return [(each.resource, each.limit, each.used) for each in found]


def test_version_2_limits_are_read_up_the_hierarchy(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job/step\n",
        "proc/self/mountinfo": "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n",
        "cg/job/step/memory.max": "max\n",
        "cg/job/step/pids.max": "50\n",
        "cg/job/memory.max": "1000\n",
        "cg/job/memory.current": "900\n",
        "cg/job/memory.stat": "active_file 200\ninactive_file 300\n",
        "cg/job/rdma.max": "mlx5_0 hca_handle=2 hca_object=max\n",
    }
    expected = [("pids", 50, None), ("memory", 1000, 400), ("rdma mlx5_0 hca_handle", 2, None)]
    assert limits(tree(tmp_path, files)) == expected


def test_version_1_limits_are_read_inside_a_container(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/abc/inner\n2:cpu,cpuacct:/\n",
        "proc/self/mountinfo": "30 20 0:26 /docker/abc /cg/memory rw - cgroup cgroup rw,memory\n",
        "cg/memory/inner/memory.limit_in_bytes": "9223372036854771712\n",
        "cg/memory/memory.limit_in_bytes": "4096\n",
    }
    assert limits(tree(tmp_path, files)) == [("memory", 4096, None)]


def test_what_cannot_be_read_is_absent_with_a_reason(tmp_path):
    system = System(str(tmp_path))
    assert read_state(system, "n1").sysctl == {}
    assert system.unreadable["/proc/sys/vm/max_map_count"] == "No such file or directory"


@pytest.mark.parametrize("bad", ["many", "--5", "1.5", "9" * 5000], ids=lambda bad: bad[:5])
def test_an_unparsable_value_costs_only_itself(tmp_path, bad):
    files = {
        "proc/self/limits": (
            f"Max open files            {bad} 4096 files\n"
            "Max locked memory         65536 unlimited bytes\n"
            "Max stack size            8192\n"
        ),
        "proc/meminfo": f"MemTotal: {bad} kB\nMemAvailable: 4 kB\n",
        "proc/sys/vm/max_map_count": bad,
        "proc/sys/vm/overcommit_memory": "2",
        "proc/sysvipc/shm": f"key shmid perms size\n0 1 600 {bad}\n0 2 600 4096\n",
        "proc/self/status": "CapEff:\tunknown\n",
        "proc/self/cgroup": f"{bad}\n0::/job\n",
        "proc/self/mountinfo": f"{bad}\n30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n",
        "cg/job/pids.max": "50",
        "cg/job/pids.current": bad,
        "cg/job/rdma.max": f"mlx5_0 hca_handle={bad}\n\nmlx5_1 hca_handle=2\n",
    }
    system = tree(tmp_path, files)
    report = read_state(system, "n1")
    assert report.limits == {"memlock": Limit(65536, UNLIMITED)}
    assert report.memory == {"MemAvailable": 4096}
    assert report.sysctl == {"vm.overcommit_memory": 2}
    assert (report.sysv_segments, report.sysv_bytes) == (2, None)
    assert limits(system) == [("pids", 50, None), ("rdma mlx5_1 hca_handle", 2, None)]
    assert {what for what, why in system.unreadable.items() if "expected form" in why} == {
        "open_files in /proc/self/limits",
        "stack_size in /proc/self/limits",
        "MemTotal in /proc/meminfo",
        "/proc/sys/vm/max_map_count",
        "a size in /proc/sysvipc/shm",
        "CapEff in /proc/self/status",
        "a line of /proc/self/cgroup",
        "a line of /proc/self/mountinfo",
        "/cg/job/pids.current",
    }


def test_documents_survive_labels_shuffling_and_a_torn_copy():
    rng = random.Random(1)
    documents = [{"name": f"n{i}", "noise": rng.randbytes(2000).hex()} for i in range(5)]
    whole = [frame for document in documents for frame in frames.encode(document)]
    lines = [b"[1,3]<stdout>:" + frame for frame in whole] + [
        f[:90] + b"3: " + f[90:] for f in whole
    ]
    rng.shuffle(lines)
    receiver = frames.Receiver()
    received = [json.loads(document) for line in lines for document in receiver.take(line)]
    assert sorted(received, key=lambda document: document["name"]) == documents


def test_secrets_stay_out_of_records():
    environment = {"UCX_TLS": "rc", "FI_PSM3_AUTH_KEY": "1", "AWS_SECRET": "2", "HOME": "/h"}
    assert kept_variables(environment) == {"UCX_TLS": "rc"}
    words = [
        "mpiexec",
        "-genv",
        "HF_TOKEN",
        "s1",
        "--export=A=1,API_KEY=s2",
        "app",
        "--token",
        "s3",
    ]
    assert not any(secret in " ".join(hidden_words(words)) for secret in ("s1", "s2", "s3"))


def test_a_deferred_import_is_made_on_first_use():
    code = (
        "import sys; from mpidoctor.probe.deferred import defer_import; defer_import('colorsys'); "
        "import colorsys; assert 'rgb_to_hsv' not in vars(colorsys); "
        "assert colorsys.rgb_to_hsv(1, 0, 0) == (0, 1, 1); assert colorsys.ONE_THIRD"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
