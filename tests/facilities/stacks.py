"""The MPI stacks that move data over the guest's rxe0."""

import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.facilities import programs
from tests.facilities.guest import lab_part

# psm3 ignores an adapter without a PCI device, which Soft-RoCE lacks: guest.run(..., **PSM3_SYSFS)
PSM3_SYSFS = {
    "before": """
        mkdir -p /run/psm3/real /run/psm3/overlay/device
        mount --bind /sys/class/infiniband/rxe0 /run/psm3/real
        ln -s /run/psm3/real/* /run/psm3/overlay
        echo 0-1 >/run/psm3/overlay/device/local_cpulist
        echo 0 >/run/psm3/overlay/device/numa_node
        echo 0x15b3 >/run/psm3/overlay/device/vendor
        echo 0x1017 >/run/psm3/overlay/device/device
        mount --bind /run/psm3/overlay /sys/class/infiniband/rxe0
    """,
    "after": """
        umount /sys/class/infiniband/rxe0
        umount /run/psm3/real
        rm -r /run/psm3/overlay
    """,
}

# ofi_rxm asks for 1024 completion entries for each of these, and rxe has 32767.
RXM_ON_RXE = {"FI_OFI_RXM_MSG_TX_SIZE": "15", "FI_OFI_RXM_MSG_RX_SIZE": "16"}


@dataclass(frozen=True)
class Stack:
    prefix: Path
    folder: Path
    launcher: str
    variables: dict[str, str]
    mpicc: str = "mpicc"

    @property
    def environment(self):
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in self.variables.items()]
        return f"export PATH={shlex.quote(str(self.prefix))}/bin:$PATH\n" + "".join(lines)

    def build(self, name):
        compiler = ["bash", "-c", f'{self.environment}exec {self.mpicc} "$@"', "mpicc"]
        return programs.build(name, self.folder, compiler)


# conda's mpicc asks for conda's compiler unless told otherwise. GID 1 is rxe0's IPv4 address.
def ompi5(folder):
    return Stack(
        lab_part("stacks/ompi5"),
        folder,
        "mpirun -np 2 --oversubscribe --mca pml ucx --mca btl self"
        " --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc,self",
        {"OMPI_CC": "gcc", "UCX_IB_GID_INDEX": "1"},
    )


def mvapich(folder):
    return Stack(
        lab_part("stacks/mvapich"),
        folder,
        "mpiexec -np 2 -genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS rc,self",
        {"MPICH_CC": "gcc", "UCX_IB_GID_INDEX": "1"},
    )


def again_if_mvapich_hangs_at_exit(attempt, record=None):
    """Over Soft-RoCE, MVAPICH 4.1 sometimes never leaves MPI_Finalize, also when it runs bare."""
    try:
        return attempt()
    except subprocess.TimeoutExpired as hang:
        if "mvapich" not in hang.cmd or hang.output.count(" of 2 ok") != 2:
            raise
    if record:
        shutil.rmtree(record)
    return attempt()


def impi(folder):
    prefix = lab_part("stacks/impi")
    return Stack(
        prefix,
        folder,
        "mpiexec -np 2",
        {
            "I_MPI_ROOT": str(prefix),
            "I_MPI_FABRICS": "ofi",
            # Left alone it picks psm3, which cannot move data over Soft-RoCE.
            "FI_PROVIDER": "verbs",
            **RXM_ON_RXE,
            "LD_LIBRARY_PATH": f"{prefix}/lib:{prefix}/lib/libfabric",
            "FI_PROVIDER_PATH": f"{prefix}/lib/libfabric/prov",
        },
    )


def openib(folder):
    """Debian's Open MPI 4.1, with an openib component that has rdmacm."""
    return Stack(
        Path("/usr"),
        folder,
        f"mpirun.openmpi -np 2 --oversubscribe {openib_options()}",
        {"HWLOC_PLUGINS_PATH": "/none"},
        "mpicc.openmpi",
    )


def openib_options():
    parameters = {
        "mca_base_component_path": lab_part("stacks/openib"),
        "pml": "ob1",
        "btl": "openib,self",
        # The others would open the device too.
        "osc": "pt2pt",
        "mtl": "^ofi,psm,psm2",
        "btl_openib_allow_ib": 1,
        "btl_openib_cpc_include": "rdmacm",
        "btl_openib_gid_index": 1,
        "btl_openib_warn_no_device_params_found": 0,
    }
    return " ".join(f"--mca {name} {value}" for name, value in parameters.items())
