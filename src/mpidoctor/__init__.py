"""Find out why an MPI job fails, hangs or does not start, and size its memory."""

from typing import TYPE_CHECKING

from mpidoctor.errors import MpidoctorError
from mpidoctor.version import __version__

if TYPE_CHECKING:
    from mpidoctor.api import explain, explain_text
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


def __getattr__(name: str) -> object:
    """Import the judge on first use, since a job that `run` starts must not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mpidoctor import api
    from mpidoctor.record import diagnosis

    return getattr(api if name.startswith("explain") else diagnosis, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
