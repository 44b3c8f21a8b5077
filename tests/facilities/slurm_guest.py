"""A Slurm of one node in the guest, which confines jobs with task/cgroup as sites do."""

from tests.facilities.guest import lab_part

CONFIGURATION = """\
ClusterName=lab
SlurmctldHost=node01
PluginDir={root}/usr/lib/x86_64-linux-gnu/slurm-wlm
AuthInfo=socket=/run/slurm/munge.socket
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
SlurmctldLogFile=/run/slurm/slurmctld.log
SlurmdLogFile=/run/slurm/slurmd.log
SlurmdParameters=config_overrides
MessageTimeout=60
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
NodeName=node01 CPUs=4 RealMemory=3000
PartitionName=main Nodes=node01 Default=YES State=UP
"""
START = """
export SLURM_CONF=/run/slurm/slurm.conf PATH={path}$PATH
mkdir -p /run/slurm/{{state,spool}}
echo '{configuration}' >$SLURM_CONF
printf '%s\\n' CgroupPlugin=cgroup/v{version} ConstrainRAMSpace=yes {more} >/run/slurm/cgroup.conf
{cgroups}
(umask 077; head -c 128 /dev/urandom >/run/slurm/munge.key)
munged --force -S /run/slurm/munge.socket \
  $(for kind in key pid seed log; do echo --$kind-file=/run/slurm/munge.$kind; done)
{root}/usr/sbin/slurmctld
{root}/usr/sbin/slurmd -d {root}/usr/sbin/slurmstepd
until [[ $(sinfo -ho %t) == idle ]]; do
  if ((SECONDS > 120)) || grep -q fatal: /run/slurm/*.log; then
    tail /run/slurm/*.log >&2
    exit 1
  fi
  sleep 0.5
done
"""
CGROUPS = {
    2: """
echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/system.slice
# 22.05 overlooks the last controller of the list.
echo +cpuset +cpu +memory +pids >/sys/fs/cgroup/system.slice/cgroup.subtree_control
""",
    # A controller serves one version at a time, and takes a moment to come free.
    1: """
echo -cpu -memory >/sys/fs/cgroup/cgroup.subtree_control
umount /sys/fs/cgroup
mount -t tmpfs cgroup /sys/fs/cgroup
for name in memory freezer cpuacct cpuset devices; do
  mkdir /sys/fs/cgroup/$name
  until mount -t cgroup -o $name cgroup /sys/fs/cgroup/$name; do sleep 0.5; done
done
""",
}
UNDO = """
rm -r /run/slurm
find /sys/fs/cgroup/system.slice -depth -type d -delete
echo -cpuset >/sys/fs/cgroup/cgroup.subtree_control
"""


def under_slurm(guest, script, release=None, version=2, timeout=600):
    """Runs a script beside a new cluster: of Debian's own Slurm, or of a release in the lab.

    Cgroups of version 1 are not undone, so they need a guest of their own.
    """
    root = lab_part(f"slurm/{release}") if release else ""
    start = START.format(
        root=root,
        path=f"{root}/usr/bin:" if root else "",
        configuration=CONFIGURATION.format(root=root),
        version=version,
        more="IgnoreSystemd=yes" if version == 2 else "",
        cgroups=CGROUPS[version],
    )
    return guest.run(script, before=start, after=UNDO if version == 2 else "", timeout=timeout)
