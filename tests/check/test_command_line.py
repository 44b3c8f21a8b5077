"""Where the program starts, what the options say, and how settings reach the ranks."""

import os
import shlex
import subprocess

import pytest

from mpidoctor.errors import InputError
from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.command_line import read_command_line
from mpidoctor.probe.container_command import read_container_command
from tests.check.test_identify import installed, script

ANSWERS = {
    "srun": "slurm 23.11.4",
    "mpirun.4": "mpirun (Open MPI) 4.1.4",
    "mpirun.5": "mpirun (Open MPI) 5.0.11",
    "prterun": "prterun (PRRTE) 3.0.14",
    "mpiexec.hydra": "HYDRA build details:\n    Version:    4.2.3",
    "mpiexec.intel": "Intel(R) MPI Library for Linux* OS, Version 2021.8 Build 20221129",
    "jsrun": "jsrun (Job Step Manager) 10.4",
    "app": "",
}


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    for name, answer in ANSWERS.items():
        script(tmp_path / name, f"echo '{answer}'")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("SLURM_EXPORT_ENV", raising=False)
    monkeypatch.chdir(tmp_path)


def read(text, needs_program=False):
    return read_command_line(shlex.split(text), load_launchers(), needs_program)


# @ stands where the prefix belongs.
@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    "text",
    [
        "srun -N 64 @",
        "srun -lN2 -un 4 -K -I5 -W 3 @ app -n 3",
        "srun --exclusive @ app",
        "srun --exclusive=user --ntasks-per-n 4 --mem 1G --cpu_bind cores -- @ app",
        "srun -n1 @ app : -n2 @ app x",
        "srun -n1 : -n2 @ app",
        "srun -n1 @ : -n2 @",
        "mpirun.4 -np 2 -mca pml ob1 --mca btl ^openib -x A --bind-to core @ app --mca a b",
        "mpirun.4 -n 1 @ app : -H a -n 1 -- @ app",
        "mpirun.5 --np=2 --oversub --prtemca a b -map-by ppr:2:node @ app",
        "srun --context c --parsable --container-type=oci -n 2 @ app",
        "mpirun.5 --prepend-env A[:] x --append-env B[,] y --soft --display-topo n1 @ app",
        "prterun -n 2 @ app",
        "prterun --display-topo @ app x",
        "mpiexec.hydra -pmi_args 4100 default_interface default_key 77 @ app",
        "mpiexec.hydra -genv A=B -genv C D -env=E F -l -ppn=2 @ app",
        "mpiexec.intel -genv A B=C -print-rank-map -perhost 2 @ app",
        "env -i -u X A=b ./srun @ app",
        "timeout -k 5 --signal=INT 60 nice -n 5 nice -5 stdbuf -oL time -p srun @ app",
        "prlimit --memlock=65536 -n64 mpirun.4 @ app",
        "env A=b @ app -n 4 : x",
        "@",
    ],
)
def test_the_prefix_lands_before_each_program(text):
    line = read(text.replace("@", ""))
    assert line.with_prefix(["@"]) == text.split()
    assert line.words == text.replace("@", "").split()


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    "text",
    [
        "srun --image x -n 2 {} app",
        "mpirun.4 --new a b {} app : --new {} app",
        "mpirun.4 -n 2 valgrind -q {} app",
        "jsrun -n 2 {} app : -n 3 {} app",
        "jsrun -n 2 {} app : x",
        "env -C / srun {} app",
        "{} app srun",
    ],
)
def test_a_mark_gives_the_place(text):
    assert read(text).with_prefix(["@"]) == text.replace("{}", "@").split()


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("srun --image x app", r"--image.*put \{\} just before"),
        ("srun --nt 2 app", "--nt"),
        ("srun -lY app", "-lY"),
        ("mpirun.4 --oversub app", "--oversub"),
        ("mpiexec.intel -tune x app", "-tune"),
        ("mpirun.4 --mca pml", "lacks a value"),
        ("srun -n", "lacks a value"),
        ("srun --multi-prog {} file", "in a file"),
        ("mpirun.5 --app file", "in a file"),
        ("mpiexec.hydra -configfile file", "in a file"),
        ("mpirun.4 -n 2", "no program"),
        ("mpirun.4 -n 2 : app", "a part"),
        ("srun -n1 app : -n1", "a part"),
        ("mpirun.4 app :", "one side"),
        ("jsrun -n 2 app", "which launcher"),
        ("sh -c 'srun app'", "whether sh starts srun"),
        ("env -C / srun app", "options of env"),
        ("no-such-launcher app", "not on the PATH"),
        ("timeout", "no program"),
    ],
)
def test_doubt_is_an_error(text, message):
    with pytest.raises(InputError, match=message):
        read(text, needs_program=True)


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    ("text", "hosts", "ranks", "redirects"),
    [
        ("srun -w n[01-02],m -n4 -o out", "n01 n02 m", 4, True),
        ("srun -w ./hosts -N2 -o all", "a b", None, False),
        ("srun --het-group=0,1 -n2", "", None, False),
        ("mpirun.4 -H a:2,b -np 3 app : -H c -n 1 app", "a b c", 4, False),
        ("mpirun.4 --hostfile hosts -H b -np 3 app : app", "b", None, False),
        ("mpirun.4 -H a,+n1 -np 0", "", None, False),
        ("mpirun.5 --machinefile hosts --output tag", "a b", None, False),
        ("mpirun.5 --hostfile absent --output dir=x", "", None, True),
        ("mpiexec.hydra -f hosts -outfile x -n 2", "a b", 2, True),
    ],
)
def test_what_the_options_say(text, hosts, ranks, redirects, tmp_path):
    (tmp_path / "hosts").write_text("# nodes\na slots=2\n\nb:4\na\n")
    line = read(text)
    assert (line.hosts, line.ranks, line.redirects_output) == (hosts.split(), ranks, redirects)


@pytest.mark.usefixtures("stand_ins")
def test_an_option_is_found_in_any_spelling():
    line = read("srun -lN2 --mpi pmi2 --mpi=pmix app -t 5")
    found = [line.option_value(name) for name in ("--nodes", "-N", "mpi", "--label", "-t")]
    assert found == ["2", "2", "pmix", "", None]


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("A=0 B=0 srun app", "env B=0 A=1,2 srun app"),
        ("srun --export NONE -- app", "env A=1,2 srun --export=A -- app"),
        ("srun --export=B,A=0 app", "env A=1,2 srun --export=B,A app"),
        ("srun --export=ALL,A=0 env A=0 app", "env A=1,2 srun --export=ALL app"),
        ("SLURM_EXPORT_ENV=NONE srun app", "env SLURM_EXPORT_ENV=NONE A=1,2 srun --export=A app"),
        ("mpirun.4 --new x -x A {} app", "mpirun.4 -x A=1,2 --new x app"),
        ("jsrun -n 2 {} app", "env A=1,2 jsrun -n 2 env A=1,2 app"),
        ("A=0 nice app", "nice env A=1,2 app"),
    ],
)
def test_how_a_setting_is_spelled(before, after):
    assert read(before).with_settings({"A": "1,2"}).words == after.split()


@pytest.mark.usefixtures("stand_ins")
def test_the_mpi_option_of_srun_gives_way():
    line = read("srun --mpi none app").with_settings({"SLURM_MPI_TYPE": "pmi2"})
    assert line.words == ["env", "SLURM_MPI_TYPE=pmi2", "srun", "app"]


@pytest.mark.parametrize(
    "text",
    [
        "mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ucx -x A=0 -n 1 env"
        " : -x A -n 2 env",
        "mpirun.openmpi --allow-run-as-root --oversubscribe --mca mca_base_env_list HOME -n 3 env",
        "mpiexec.mpich -genvnone -genv A 0 -n 1 env : -env A=0 -n 2 env",
    ],
)
def test_settings_and_the_prefix_reach_every_real_rank(text):
    installed(text.split()[0])
    assert_reaches_every_rank(text)


def assert_reaches_every_rank(text):
    settings = {"A": "x=1, y", "OMPI_MCA_pml": "ob1", "EMPTY": ""}
    line = read(f"A=0 OMPI_MCA_pml=cm {text}").with_settings(settings)
    launcher = line.launcher
    numbers = [launcher.rank_variable, launcher.local_rank_variable, launcher.local_size_variable]
    # One short write a rank, so that lines stay whole.
    pick = f'echo $("$@" | grep -E "^({"|".join([*settings, *numbers])})=" | sort)'
    done = subprocess.run(
        line.with_prefix(["/bin/sh", "-c", pick, "sh"]),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    ranks = sorted(done.stdout.splitlines())
    assert len(ranks) == line.ranks == 3
    for rank, seen in enumerate(ranks):
        for name, value in [*settings.items(), *zip(numbers, [rank, rank, 3])]:
            assert f" {name}={value} " in f" {seen} "


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize(
    "text",
    [
        "mpirun.4 -n 2 @ echo a {} b",
        "srun @ app --json {} -v",
        "srun @ xargs -I {} echo {}",
        "srun @ env A=b app {} x",
        "@ echo {} x",
        "taskset -c 0,1 nice -n 5 srun @ app",
        "numactl -N 0 --membind=0 mpirun.4 @ app",
    ],
)
def test_braces_among_the_programs_arguments_and_wrappers_stay_as_they_are(text):
    assert read(text.replace("@", "")).with_prefix(["@"]) == text.split()


@pytest.mark.parametrize(
    "options",
    ["--device nvidia.com/gpu=all --cdi-dirs /cdi", "--no-env A,B --underlay --intel-hpu"],
)
def test_the_image_is_found_after_the_options_of_apptainer_1_5(options):
    command = read_container_command(f"apptainer exec {options} app.sif app -v".split())
    assert (command.image, command.program) == ("app.sif", ["app", "-v"])
