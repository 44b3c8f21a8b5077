"""Which files are one job's, and which nodes an output names."""

import os

import pytest

from mpidoctor.jobs.banners import Banners
from mpidoctor.jobs.listing import Listing
from mpidoctor.jobs.many import note_on_many_jobs
from mpidoctor.jobs.pairing import paired
from tests.jobs.made import write

# Jobs are set apart by a bar.
HABITS = [
    "slurm-12.out slurm-12.err | slurm-13.out.gz slurm-13.err.xz",
    "slurm-12_0.out slurm-12_0.err | slurm-12_1.out | slurm-13_0.out",
    "slurm-12.out slurm-12.0.out slurm-12-1.out slurm-12-node03.out | slurm-13.out",
    "slurm-12.out mpidoctor-12/mpidoctor.json mpidoctor-12-2/mpidoctor.json | slurm-13.out",
    "logs/wrf-12.out mpidoctor-12/mpidoctor.json | mpidoctor-13/mpidoctor.json",
    "mpidoctor-20260301-101500/mpidoctor.json | mpidoctor-20260301-101600/mpidoctor.json",
    "wrf.o12 wrf.e12 wrf.po12 wrf.pe12 | wrf.o13 | run.sh.o14 run.sh.e14",
    "wrf.o12.1 wrf.e12.1 | wrf.o12.2 | md.o13-1 md.e13-1 | md.o13-2",
    "12.head.OU 12.head.ER | 13[1].head.OU 13[1].head.ER | 13[2].head.OU",
    "out.4711 err.4711 | out.4712 err.4712",
    "output_4711.txt error_4711.txt | output_4712.txt",
    "4711.stdout 4711.stderr | 4712.stdout",
    "job_000.out job_000.err | job_001.out | job_002.log",
    "run2_47110.out run2_47110.err | run2_47111.out",
    "md-47110-1.out | md-47110-2.out",
    "wrf_1024.out | md_1024.out",
    "wrf-20260301.out | md-20260301.out",
    "wrf.out wrf.err | md.out | cfd.log",
    "alice/slurm-12.out | bob/slurm-12.out | alice/job.out | bob/x/job.out",
    "out/wrf-12.out err/wrf-12.err | out/wrf-13.out",
    "4711/stdout 4711/stderr 4711/md.log | 4712/job.out 4712/rank0.log",
    "a/stdout a/stderr | b/job.out b/job.err b/md.log",
    "a/slurm-12.out a/md.log a/ucx.31337.log a/ucx.31338.log | b/slurm-13.out",
    "a/slurm-12.out a/rsl.error.0000 a/rsl.error.0001 a/rsl.out.0000 a/rsl.out.0001",
    "a/out.0 a/out.1 a/err.0 a/err.1 | b/app.0.log b/app.1.log | c/rank-0.out c/rank-1.out",
    "a/1/rank.0/stdout a/1/rank.1/stdout a/1/rank.1/stderr | b/1/rank.0/stdout",
    "run1/case1.log | run1/case2.log",
    "4711/slurm-4711_1.out | 4711/slurm-4711_2.out",
]


def jobs_in(folder, names):
    return paired(Listing([str(write(folder, dict.fromkeys(names, "")))]).found)


@pytest.mark.parametrize("habit", HABITS)
def test_files_are_paired_by_their_names(tmp_path, habit):
    wanted = [job.replace("/mpidoctor.json", "").split() for job in habit.split("|")]
    found = jobs_in(tmp_path, habit.replace("|", "").split())
    relative = [[os.path.relpath(path, tmp_path) for path in job.paths] for job in found]
    assert sorted(relative) == sorted(map(sorted, wanted))
    assert len({job.key for job in found}) == len(found)


def test_a_record_joins_the_output_that_names_it(tmp_path):
    said = "mpidoctor: the job ended with status 1; its record is in {}\nmore\n"
    records = {"slurm-12_1.out": "mpidoctor-17", "wrf.e13": "/moved/mpidoctor-20260301-101500"}
    write(tmp_path, {name: said.format(record) for name, record in records.items()})
    manifests = [f"{os.path.basename(each)}/mpidoctor.json" for each in records.values()]
    found = jobs_in(tmp_path, [*manifests, "wrf.o13", "slurm-12_2.out"])
    assert {job.id: len(job.paths) for job in found} == {"12_1": 2, "12_2": 1, "13": 3}


def test_scripts_and_data_are_no_jobs(tmp_path):
    names = "job.sh job-12.sbatch output.h5 out.dat main.o core.4711 config.log app in.lj .a.out"
    assert jobs_in(tmp_path, names.split()) == []


def test_a_task_knows_its_array(tmp_path):
    found = jobs_in(tmp_path, ["md.o13.4", "slurm-12_3.out", "wrf_47110_2.out"])
    assert [(job.id, job.array, job.name) for job in found] == [
        ("12_3", "12", ""),
        ("13_4", "13", "md"),
        ("47110_2", "47110", "wrf"),
    ]


def test_a_link_or_a_second_mention_is_no_second_job(tmp_path):
    write(tmp_path, {"a/slurm-1.out": ""})
    (tmp_path / "latest.out").symlink_to("a/slurm-1.out")
    paths = [tmp_path, tmp_path / "a", tmp_path / "a/slurm-1.out"]
    assert [job.id for job in paired(Listing(map(str, paths)).found)] == ["1"]


@pytest.mark.parametrize(
    ("form", "first", "is_many"),
    [
        ("slurm-{}.out", 1, True),
        ("slurm-12_{}.out", 0, True),
        ("wrf.o{}", 7, True),
        ("job{:03}.out", 0, True),
        ("wrf-{}.out", 4711, True),
        ("{}/stdout", 4711, True),
        ("rank{}.log", 0, False),
        ("rank-{}.out", 10001, False),
        ("out.{}", 0, False),
        ("job.{}.out", 0, False),
        ("app-{:05}.out", 0, False),
        ("node{:02}.log", 1, False),
        ("ucx.{}.log", 31337, False),
        ("slurm-12.{}.out", 0, False),
        ("1/rank.{}/stderr", 0, False),
    ],
)
def test_many_jobs_are_told_from_the_ranks_of_one(tmp_path, form, first, is_many):
    write(tmp_path, {form.format(first + step): "" for step in range(5)})
    assert bool(note_on_many_jobs([str(tmp_path)])) is is_many


@pytest.mark.parametrize(
    ("line", "nodes"),
    [
        ("Running on node017", "node017"),
        ("Job 12 started on cn-3.cluster.example at 10:00", "cn-3.cluster.example"),
        ("SLURM_JOB_NODELIST=c[01-02],g7", "c01 c02 g7"),
        ("Nodes: n1 n2 (2 in all)", "n1 n2"),
        ("Hello world from processor gpu01, rank 0 out of 2", "gpu01"),
        ("rank 0 of 4 on n2", "n2"),
        ("Job was executed on host(s) <4*b12>, in queue <normal>", "b12"),
        ("Hostname : r1i0n3", "r1i0n3"),
        ("[n7:4711] mca: base: components_open", "n7"),
        ("Allocated nodes c01,c02", "c01 c02"),
        ("node042", "node042"),
        ("Job <12> was submitted from host <head1> by user <u>", ""),
        ("SLURM_SUBMIT_HOST=head1", ""),
        ("Running on 4 nodes", ""),
        ("rank 0 runs on GPU0", ""),
        ("rank 0 started on mlx5_0", ""),
        ("Running on x86_64", ""),
        ("Restarting from step100", ""),
    ],
)
def test_banners_name_nodes(line, nodes):
    banners = Banners()
    banners.on_block("log", f"{line}\n".encode())
    assert banners.nodes() == set(nodes.split())


@pytest.mark.parametrize("end", [b"\r\n", b"\r"])
def test_banners_survive_other_line_ends(end):
    banners = Banners()
    banners.on_block("log", end.join([b"\xef\xbb\xbfnode042", b"Nodes: c1", b""]))
    assert banners.nodes() == {"node042", "c1"}


def test_banners_name_modules():
    banners = Banners()
    banners.on_block("log", b"Currently Loaded Modules:\n  1) gcc/12.2   2) openmpi/4.1.5 (m)\n")
    assert banners.modules() == {"gcc/12.2", "openmpi/4.1.5"}
