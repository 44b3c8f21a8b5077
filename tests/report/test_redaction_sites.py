"""Names in the layouts and listings of sites. Every name is made up, and holds "zq"."""

import re

import pytest
from hypothesis import given, settings, strategies

from mpidoctor.report.redaction.any_of import any_of
from tests.report.test_redaction import redacted

PATHS = [
    "/mnt/beegfs/zqwren/run",
    "/mnt/beegfs/zqwren",
    "/n/holyscratch01/zqed_lab/zqelder/run",
    "/galileo_work/P1/zqholl/run",
    "/storage/home/hcoda1/5/zqburd3/run",
    "/storage/coda1/p-zqburd3/0/zqother/run",
    "/g/g12/zqone/run",
    "/p/lustre1/zqone",
    "/p/project1/zqproj/zqone1/run",
    "/p/home/jusers/zqone1/run",
    "/u/zqone",
    "/usr/workspace/zqone/run",
    "/usr/WS2/zqone/run",
    "/global/homes/z/zqone/run",
    "/global/cfs/cdirs/zq123/zqone/run",
    "/pscratch/sd/z/zqone/run",
    "/lus/eagle/projects/ZqProj/zqone/run",
    "/lustre/orion/zq123/scratch/zqone/run",
    "/lustre/hpe/ws10/ws10.1/ws/zqone-run/out",
    "/afs/zqcell.ch/user/z/zqone/public",
    "/afs/ir/users/z/q/zqone",
    "/work2/01234/zqone/run",
    "/dss/dsshome1/0A/zq12ab/run",
    "/home/zqdept/zqone/run",
    "/home/ZQDOMAIN/zqone/run",
    "/home/z/zq.one/run",
    "/vol0004/zq200/data/zq01234/run",
    "/ccc/scratch/cont003/zqgen/zqone/run",
    "/oak/zquni/groups/zqpi/zqone",
    "/software/projects/zq0001/zqone/setonix",
    "/nesi/nobackup/zq00123/zqone/in.nc",
    "/tank/zqolympia/run",
    "/exports/eddie/scratch/zqone",
    "/weka/zq.one",
    "/mnt/ceph/zqone/spack/opt/spack/linux-rhel8-zen2/gcc-12.2.0/hdf5-1.14.3-abcdefg/lib",
    "/tmp/zqone/run",
    "/tmp/zqone_1234/run",
    "/var/tmp/zqone/spack-stage/x",
    "/dev/shm/zqone/x",
    "/tmp/hsperfdata_zqone/12",
    "/tmp/openmpi-sessions-zqone@zqhost_0/1/2",
    "/tmp/ompi.zqhost.1000/pid.12",
    "/tmp/krb5cc_zqone",
    "/var/spool/mail/zqone",
]
LISTINGS = [
    "Ticket cache: FILE:/tmp/krb5cc_1000\nDefault principal: zqone@ZQ-UNIV.EDU",
    "01/02/26 10:00  01/03/26 10:00  krbtgt/AD.ZQ.EXAMPLE@AD.ZQ.EXAMPLE",
    "zqone/admin@ZQ.ORG and host/zqhost.zq.org@ZQ.ORG",
    "Password for zqone@ZQREALM: ",
    "kinit: Client 'zqone@ZQ.NET' not found in Kerberos database",
    "+ kinit -l 7d zqone\n+ kinit -kt /etc/zqtwo.keytab",
    "drwxr-x--- 2 zq.one zq-grp 4096 Jan  1 10:00 run\nsrwx------ 1 7zq zqg 0 Jan  1 10:00 s",
    "Access: (0644/-rw-r--r--)  Uid: ( 1000/   zqone)   Gid: ( 100/  zqgrp)",
    "zqone:x:1000:100:Zqanna Zqsmith:/bin/sh",
    "Job Owner: zqone@zqhost.zq.edu\nUser Name : zqtwo\nGroup: zqgrp\nProject: zq12",
    "UserId=zqone(1000) GroupId=zqgrp(100) Account=zqacc",
    "JobID|User|Account|State\n12|zqone|zqacc|FAILED\n12.0||zqacc|FAILED",
    "JobID      User    Account  State\n----- --------- ---------- ------\n"
    "12        zqone      zqacc FAILED",
    "Job id    Name   User     Time Use S Queue\n12.pbs    job    zqone    00:00:01 R work",
    "UID        PID  PPID  C CMD\nzqone      123     1  0 ./app",
    "Job Id: 12.zqpbs\nUserid: zqone\nGroup ID: zqgrp\nuser 'zqtwo', account zq12, uid 7 (zqx)",
    "git clone git@git.zq.edu:zqone/x.git; scp a zqtwo@10.1.2.3:/tmp",
    "/home/zqsite/zqi/zq1234/run /home/research/zqchem/zqone/run",
    "srun -n 2 ./app /vast/zqlab/zqone; mpirun -wdir /vast/zqlab/zqtwo app",
    "Disk quotas for usr zqone (uid 1000):",
    "+ squeue -u zqone; ssh -l zqtwo login; psql pg://zqthree@localhost",
    "machine urs login zqone password x1",
    r"CAMPUS\zqone",
    "gcc -L/mnt/beegfs/zqone/lib file:///vast/zqtwo/x PATH=/bin:/nas/zqthree/bin",
    "/mnt/beegfs/zqone/run is full, said zqone; /n/lab/zq_lab/zqtwo/run is zqtwo's",
]
SOFTWARE = """
/opt/ohpc/pub/mpi/openmpi4-gnu12/4.1.4/lib/libmpi.so.40
/opt/cray/pe/mpich/8.1.25/ofi/gnu/9.1/lib /usr/lib64/libibverbs/libmlx5-rdmav34.so
/gpfs/software/spack/opt/spack/linux-rhel8-zen2/gcc-12.2.0/quibble-1.2-abcdefg/lib
/cluster/easybuild/software/Quibble/1.2-foss-2023a/bin/quibble
/cvmfs/soft.example/easybuild/Core/quibble /sw/summit/quibble/bin /cm/shared/apps/quibble/current
/home/apps/quibble/bin /shared/quibble/2.1/lib /nix/store/abcdefg-quibble/lib
module load quibble/1.2 PrgEnv-gnu craype-x86-milan; ls /mnt/lustre/quibble/data
../../ompi/mca/quibble/x.c src/mpid/quibble/x.c https://github.com/quibble/quibble/issues
/sys/class/infiniband/mlx5_0/ports /dev/shm/psm_shm.12 /dev/shm/nccl-Ab12Cd /tmp/tmpab12cd/x
/tmp/pip-install-abcdefg/quibble /var/spool/slurmd/job12/slurm_script /data/simulations/run2/in.nc
crw-rw---- 1 root rdma 231, 192 Jan  1 10:00 /dev/infiniband/uverbs0
User defined signal 1 on 2 ranks\nthe quibble took 12 s
""".strip().splitlines()


@pytest.mark.parametrize("text", [f"cd {path}" for path in PATHS] + LISTINGS)
def test_no_name_is_left(text):
    assert "zq" not in redacted(text).lower()


@pytest.mark.parametrize("text", SOFTWARE)
def test_software_stays(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("srun -n 2 /vast/zqone/quibble", "srun -n 2 /vast/folder1/quibble"),
        ("/vast/zqone/quibble(main+0x1)", "/vast/folder1/quibble(main+0x1)"),
        ("/home/zqone/quibble/src/a.c:12", "/home/anon1/quibble/src/a.c:12"),
        ("/home/zq1/wave-model/x", "/home/anon1/wave-model/x"),
        ("/vast/li/run /vast/user12/run", "/vast/folder1/run /vast/folder2/run"),
        ("/tmp/quibble_ab1/x QUIBBLE_ID=1", "/tmp/folder1/x QUIBBLE_ID=1"),
        ("/var/tmp/mpidoctor-1/x", "/var/tmp/mpidoctor-1/x"),
        ("srun /vast/zq/wave\n/vast/zq/wave", "srun /vast/folder1/wave\n/vast/folder1/wave"),
        ("USER=zqone /vast/zqone/quibble/x", "USER=anon1 /vast/anon1/quibble/x"),
        ("/vast/zqone/spring/x in spring", "/vast/folder2/folder1/x in spring"),
        ("USER=intel /vast/intel/x /opt/intel/x", "USER=anon1 /vast/anon1/x /opt/intel/x"),
        ("+ quibble quibble.zq.edu", "+ quibble host1.site1.example"),
    ],
)
def test_only_the_name_goes(text, expected):
    assert redacted(text) == expected


@pytest.mark.parametrize("word", ["git", "login", "mail", "data", "svn", "make", "portal"])
def test_a_host_named_by_a_word_goes_only_where_hosts_stand(word):
    text = "{0} clone https://{1}.{2}/x /scratch/{0}/x\n[{1}:12] a {0}"
    assert redacted(text.format(word, word, "zq.edu")) == text.format(
        word, "host1", "site1.example"
    )


@settings(max_examples=50, derandomize=True, deadline=None)
@given(strategies.sets(strategies.text("ab.", min_size=1, max_size=5)), strategies.text("ab."))
def test_the_longest_of_many_names_matches(names, text):
    found = re.match(any_of(names), text)
    assert (found and found[0]) == max(filter(text.startswith, names), key=len, default=None)


def test_names_that_each_begin_the_next_are_no_trouble():
    assert re.match(any_of("a" * size for size in range(1, 600)), "a" * 700).end() == 599
