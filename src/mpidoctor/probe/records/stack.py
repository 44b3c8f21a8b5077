"""The MPI software on a node. None means that it is absent or could not be told."""

from dataclasses import dataclass, field
from typing import Optional

from .slots import SLOTS


@dataclass(frozen=True, **SLOTS)
class Program:
    """What a rank would run, past any env, numactl or taskset."""

    name: str = ""
    path: Optional[str] = None
    # dynamic, static, script, missing or unknown.
    kind: str = "unknown"
    # Why a file that is there would not run: not-executable or no-interpreter.
    problem: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class Mpi:
    """One MPI library."""

    path: str = ""
    # openmpi, mpich, mvapich, intelmpi or craympich.
    product: Optional[str] = None
    version: Optional[str] = None
    # Of MPICH and its relatives, such as "ch4:ofi ucx". The first network is the default.
    device: Optional[str] = None
    configure: Optional[str] = None
    # pmi1 (the wire protocol), pmi2, pmix, or libpmi (whatever that library speaks).
    pmi: list[str] = field(default_factory=list)


@dataclass(frozen=True, **SLOTS)
class Ucx:
    """One build of UCX."""

    path: str = ""
    version: Optional[str] = None
    configure: Optional[str] = None
    # Those that the build can load, whether or not the node has a device for them.
    transports: Optional[list[str]] = None


@dataclass(frozen=True, **SLOTS)
class Libfabric:
    """One build of libfabric."""

    path: str = ""
    # Compiled into the MPI library, which `path` then names.
    embedded: bool = False
    version: Optional[str] = None
    # Those that start on this node.
    providers: Optional[list[str]] = None
    # Read from the files, so known even when the providers are not.
    has_psm3: Optional[bool] = None

    def lists(self, provider: str) -> bool:
        return provider in map(str.lower, self.providers or ())


@dataclass(frozen=True, **SLOTS)
class Setting:
    """Named as an environment variable. The value is None when it may be a secret."""

    name: str = ""
    value: Optional[str] = None
    # The file that sets it, "the environment" or "the env command".
    source: str = ""
    beats_environment: bool = False


@dataclass(frozen=True, **SLOTS)
class FastPaths:
    """The parts for a fast network that an installation has, whether or not a job took them."""

    # Of pml_ucx, mtl_ofi, mtl_psm2, mtl_psm and btl_openib.
    openmpi_components: Optional[list[str]] = None
    ucx_has_verbs: Optional[bool] = None
    libfabric_has_verbs: Optional[bool] = None
    lacks_libibverbs: bool = False
    # Such as mlx5 and rxe: those that lie beside libibverbs.
    verbs_providers: Optional[list[str]] = None


@dataclass(frozen=True, **SLOTS)
class Stack:
    """The libraries and settings that a rank would get."""

    program: Optional[Program] = None
    # Where `mpi` was found: "program" or "rank" is certain, "launcher" or "path" a stand-in.
    origin: Optional[str] = None
    mpi: Optional[Mpi] = None
    # Further MPI libraries in the same process.
    other_mpis: list[Mpi] = field(default_factory=list)
    # The communication libraries, from the name that is asked for to the file that answers.
    libraries: dict[str, str] = field(default_factory=dict)
    # Libraries, or symbol versions of them, that the loader does not find.
    missing: list[str] = field(default_factory=list)
    missing_for_plugins: list[str] = field(default_factory=list)
    ucx: Optional[Ucx] = None
    libfabric: Optional[Libfabric] = None
    built_for_ofed: Optional[str] = None
    # Those that the rank's environment does not show, weakest first.
    settings: list[Setting] = field(default_factory=list)
    # Those that this build does not know, without their values.
    unaccepted: list[Setting] = field(default_factory=list)
    fast_paths: Optional[FastPaths] = None
