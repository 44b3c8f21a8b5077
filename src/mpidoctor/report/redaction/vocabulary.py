"""The words that messages and paths are made of. A name among them cannot go everywhere."""

from __future__ import annotations

import errno
import os
import re

from mpidoctor.knowledge.errnos import ERRNOS
from mpidoctor.knowledge.schema import Knowledge, each

_SYSTEM_WORDS = """
admin alma amd app apps apptainer bash batch bin build centos cgroup check cluster compute conda
core cpu cray cuda data debian default dev docker etc fedora fix gcc gnu gpu home host include
infiniband input intel job kernel lib linux local localhost log login main master max mellanox mem
min module mpi name net nobody node none nvidia ofed opt out output proc project python rank rocky
root run sbin scratch share shared shm singularity software spack src suse sys system test tests the
tmp ubuntu unknown user users usr var vm watch work worker wrap
amber benchmarks case cases code codes cp2k download example examples gromacs hdf hdf5 install jobs
lammps logs namd netcdf new newline numpy old openfoam petsc pytorch results runs scipy scripts
sklearn tensorflow tools torch vasp wrf yes
"""
# Hosts are named after their service, and folders after what they hold.
_SERVICES = """
api archive auth backup bastion cache cdn chat ci cloud console control dashboard database db
desktop devel dns download dtn files ftp gateway git gitea github gitlab globus grafana graphics
head helpdesk hub internal jenkins jump jupyter kdc kerberos ldap license licenses mail manager
metrics mirror mirrors monitor news nexus nfs ntp ondemand portal print proxy registry relay remote
repo search secure server service services smtp staging status storage store submit svn ticket
tickets time transfer update upload vault viz vpn web
access account accounts blog book calendar chemistry code connect contact contrib developer drive
engineering events export forum help identity info issues knowledge lab learn list manual math media
message my network office online open package packages people physics policy print projects query
queue report reports request resources schedule science secret shell site stats students support
sync team track view
"""
_COMMANDS = """
apt brew cvs dnf hg npm yum zypper
ansible awk cargo cat clang cmake cp curl diff echo emacs env find gdb gfortran grep gzip java julia
kinit klist less make man matlab mkdir mongo mount mpicc mysql nano ninja perf perl ping pip podman
postgres redis rsync ruby scp sed sftp sleep sort ssh sudo tail tar top touch valgrind vim wget zip
"""
_FOLDERS = """
academic analysis application applications baseline benchmark calc checkpoint checkpoints common
config configs current dataset datasets debug demo doc docs documents downloads dump experiment
experiments external final general grid images inputs latest library material mesh meshes misc model
models outputs paper plots private prod production public reference release repos repository
research restart result sample samples sandbox sim sims simulation simulations snapshots solver
source sources study testing train training trunk tutorial utils weights workdir
abinit adios amrex boost castep cesm charm eigen espresso fftw gaussian hpcg hpl hwloc hypre icon
jax kokkos lapack metis mkl nek nvhpc nwchem oneapi openblas orca osu paraview pmix prte ray rocm
mpidoctor pymp pytest siesta slurm trilinos vader
"""
_WORD_FORMS = (r"[a-z]+", r"[a-z0-9]+", r"\w+")


class Vocabulary:
    def __init__(self, knowledge: Knowledge) -> None:
        remedies = [remedy for cause in knowledge.causes.values() for remedy in cause.remedy]
        # Settings that our own advice names, such as a UUID for psm3, are nobody's secret.
        self.advised_values = {value for remedy in remedies for value in remedy.set.values()}
        texts = [_SYSTEM_WORDS, _SERVICES, _COMMANDS, _FOLDERS]
        texts += [*knowledge.causes, *knowledge.facts, *knowledge.components]
        texts += [f"{name} {value}" for remedy in remedies for name, value in remedy.set.items()]
        texts += [" ".join(each.set) for each in knowledge.companions.values()]
        for signature in knowledge.signatures.values():
            texts += [*each(signature.literal), re.sub(r"\\.", " ", signature.pattern or "")]
        texts += [name for call in knowledge.calls.values() for name in call.names]
        texts += [name for launcher in knowledge.launchers.values() for name in launcher.names]
        texts += [wording for _, wordings in ERRNOS.values() for wording in wordings]
        texts += map(os.strerror, errno.errorcode)
        self._text = "\n".join(texts).lower()
        distinct = " ".join(set(self._text.split()))
        self._words = {word for form in _WORD_FORMS for word in re.findall(form, distinct)}

    def has_word(self, name: str) -> bool:
        return name.lower() in self._words

    def has_part(self, name: str) -> bool:
        return name.lower() in self._text
