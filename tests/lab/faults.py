"""Faults to inject in the guest, each as the `before` and `after` of a script."""


def sysctl(**values):
    names = {name.replace("__", "."): value for name, value in values.items()}
    return {
        "before": f"sysctl {' '.join(names)} >/run/sysctl.old\n"
        + "".join(f"sysctl -q {name}={value}\n" for name, value in names.items()),
        "after": "sysctl -q -p /run/sysctl.old",
    }


def cgroup(file, value):
    controller = file.partition(".")[0]
    return {
        "before": f"""echo +{controller} >/sys/fs/cgroup/cgroup.subtree_control
            mkdir /sys/fs/cgroup/job; echo '{value}' >/sys/fs/cgroup/job/{file}
            echo $$ >/sys/fs/cgroup/job/cgroup.procs""",
        "after": "rmdir /sys/fs/cgroup/job",
    }


def strict_overcommit(room_mib):
    room = f"$(awk '/Committed_AS/ {{print $2 + {room_mib} * 1024}}' /proc/meminfo)"
    return {
        "before": f"sysctl -q vm.overcommit_kbytes={room} vm.overcommit_memory=2",
        "after": "sysctl -q vm.overcommit_memory=0 vm.overcommit_ratio=50",
    }


LOW_MEMLOCK = {"before": "ulimit -l 64"}
NO_PERMISSION = {
    "before": "chmod 600 /dev/infiniband/uverbs0",
    "after": "chmod 666 /dev/infiniband/uverbs0",
}
SMALL_SHM = {"before": "mount -t tmpfs -o size=8k small /dev/shm", "after": "umount /dev/shm"}
PSM3 = (
    "export FI_PROVIDER=psm3 PSM3_DEVICES=self,nic"
    " FI_PSM3_UUID=ffffffff-ffff-4fff-8fff-ffffffffffff"
)
