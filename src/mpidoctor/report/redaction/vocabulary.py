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
_WORD_FORMS = (r"[a-z]+", r"[a-z0-9]+", r"\w+")


class Vocabulary:
    def __init__(self, knowledge: Knowledge) -> None:
        remedies = [remedy for cause in knowledge.causes.values() for remedy in cause.remedy]
        # Settings that our own advice names, such as a UUID for psm3, are nobody's secret.
        self.advised_values = {value for remedy in remedies for value in remedy.set.values()}
        texts = [_SYSTEM_WORDS, *knowledge.causes, *knowledge.facts, *knowledge.components]
        texts += [f"{name} {value}" for remedy in remedies for name, value in remedy.set.items()]
        texts += [" ".join(each.set) for each in knowledge.companions.values()]
        for signature in knowledge.signatures.values():
            texts += [*each(signature.literal), re.sub(r"\\.", " ", signature.pattern or "")]
        texts += [name for call in knowledge.calls.values() for name in call.names]
        texts += [name for launcher in knowledge.launchers.values() for name in launcher.names]
        texts += [wording for _, wordings in ERRNOS.values() for wording in wordings]
        texts += map(os.strerror, errno.errorcode)
        self._text = "\n".join(texts).lower()
        self._words = {word for form in _WORD_FORMS for word in re.findall(form, self._text)}

    def has_word(self, name: str) -> bool:
        return name.lower() in self._words

    def has_part(self, name: str) -> bool:
        return name.lower() in self._text
