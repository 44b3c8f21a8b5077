"""The MPI releases and applications that the sweep runs, and which are kept for testing."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

LAB = Path(os.environ.get("MPIDOCTOR_LAB", "/var/tmp/mpidoctor-lab")).resolve()
PROGRAMS = Path(__file__).parent / "programs"


class Stack(NamedTuple):
    family: str
    release: str
    prefix: Path
    # Settings by the transport's name. The first is used where the transport does not matter.
    transports: dict[str, str]
    settings: str = ""
    debian_suffix: str = ""

    @property
    def name(self):
        return f"{self.family}-{self.release}"

    @property
    def files(self):
        return LAB / "sweep" / "files" / self.name

    def tool(self, name):
        return f"{self.prefix}/bin/{name}{self.debian_suffix}"


OPEN_MPI = (
    "OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_odls_base_sigkill_timeout=0"
    " PRTE_MCA_odls_base_sigkill_timeout=0"
)
OB1 = {
    "ob1": "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=^ucx",
    "tcp": "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_osc=^ucx",
}
PML_UCX = {"ucx": "OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any"}
MTL_OFI = {"ofi": "OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_mtl_ofi_provider_include=tcp"}
CH4 = {
    "shm": "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp",
    "ofi": "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp MPIR_CVAR_NOLOCAL=1",
    "ucx": "MPIR_CVAR_CH4_NETMOD=ucx MPIR_CVAR_NOLOCAL=1",
}
CH3 = {"nemesis": "", "tcp": "MPIR_CVAR_NOLOCAL=1"}
INTEL = LAB / "stacks/impi"

STACKS = [
    Stack("openmpi", "4.1", Path("/usr"), {**OB1, **PML_UCX}, OPEN_MPI, ".openmpi"),
    Stack("openmpi", "5.0", LAB / "stacks/ompi5", {**OB1, **PML_UCX, **MTL_OFI}, OPEN_MPI),
    Stack("openmpi", "3.1", LAB / "sweep/openmpi-3.1", OB1, OPEN_MPI),
    Stack("mpich", "4.0", Path("/usr"), {"ucx": ""}, debian_suffix=".mpich"),
    Stack("mpich", "5.0", LAB / "sweep/mpich-5.0", CH4),
    Stack("mpich", "4.2", LAB / "sweep/mpich-4.2", CH4),
    Stack("mpich", "3.3", LAB / "sweep/mpich-3.3.2", CH3),
    Stack("mvapich", "4.1", LAB / "stacks/mvapich", {"ucx": ""}),
    Stack(
        "intelmpi",
        "2021.8",
        INTEL,
        {"shm": "I_MPI_FABRICS=shm:ofi", "ofi": "I_MPI_FABRICS=ofi"},
        f"I_MPI_ROOT={INTEL} FI_PROVIDER=tcp FI_PROVIDER_PATH={INTEL}/lib/libfabric/prov"
        f" LD_LIBRARY_PATH={INTEL}/lib:{INTEL}/lib/libfabric",
    ),
]

APPLICATIONS = {
    "c": "./solver",
    "fortran": "./model",
    "mpi4py": "/usr/bin/python3 -m mpi4py train.py",
    "lammps": "lmp -in melt.in",
    "gromacs": "gmx_mpi -quiet mdrun -s water.tpr -ntomp 1",
    "espresso": "pw.x -in silicon.in",
}

# No output of these may be used for fitting.
KEPT_FOR_TESTING = {"openmpi-3.1", "mpich-4.2", "mvapich-4.1", "gromacs", "espresso"}


def applications_of(stack):
    """Debian builds its applications with its own Open MPI."""
    if stack.debian_suffix == ".openmpi":
        return list(APPLICATIONS)
    return ["c", "fortran"] if stack.debian_suffix else ["c"]


def build_preload(folder):
    preload = folder / "libfail.so"
    source = PROGRAMS / "fail.c"
    subprocess.run(["gcc", "-O1", "-shared", "-fPIC", "-o", preload, source, "-ldl"], check=True)
    return preload


def build(stack):
    """Fill the folder that each job of this stack starts in."""
    # conda's wrappers ask for conda's compiler unless told otherwise.
    variables = {**os.environ, "OMPI_CC": "gcc", "MPICH_CC": "gcc", "I_MPI_ROOT": str(INTEL)}

    def make(*command):
        done = subprocess.run(command, cwd=stack.files, env=variables, capture_output=True)
        if done.returncode:
            raise SystemExit(f"sweep: {command[0]} failed:\n{done.stderr.decode()}")

    shutil.copytree(PROGRAMS, stack.files, dirs_exist_ok=True)
    build_preload(stack.files)
    mpicc = [stack.tool("mpicc"), "-g", f"-Wl,--allow-shlib-undefined,-rpath,{stack.prefix}/lib"]
    make(*mpicc, "-o", "solver", "solver.c")
    make("gcc", "-shared", "-o", "libmesh.so.2", "-xc", "/dev/null")
    # The loader does not look in the current folder, so this one cannot start.
    make(*mpicc, "-o", "mesher", "solver.c", "-L.", "-Wl,--no-as-needed", "-l:libmesh.so.2")
    if "fortran" in applications_of(stack):
        checks = ["-g", "-fstack-arrays", "-fcheck=bounds"]
        make(stack.tool("mpif90"), *checks, "-o", "model", "model.f90")
    if "gromacs" in applications_of(stack):
        water = ["-f", "water.mdp", "-p", "water.top", "-c", "/usr/share/gromacs/top/spc216.gro"]
        make("gmx", "-quiet", "-nobackup", "grompp", *water, "-o", "water.tpr", "-maxwarn", "2")
