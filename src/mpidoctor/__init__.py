"""Find out why an MPI job runs out of memory or cannot set up its transport."""

from mpidoctor.api import explain, explain_text
from mpidoctor.errors import MpidoctorError
from mpidoctor.record.diagnosis import (
    Diagnosis,
    Difference,
    Evidence,
    Finding,
    NodeGroup,
    Note,
    Remedy,
    RuledOut,
)
from mpidoctor.version import __version__

__all__ = [
    "Diagnosis",
    "Difference",
    "Evidence",
    "Finding",
    "MpidoctorError",
    "NodeGroup",
    "Note",
    "Remedy",
    "RuledOut",
    "__version__",
    "explain",
    "explain_text",
]
