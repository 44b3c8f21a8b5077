"""Notice when what is to be explained as one job is many."""

from __future__ import annotations

import os

from mpidoctor.errors import InputError
from mpidoctor.record import layout, shell
from mpidoctor.record.diagnosis import Note

_LEAST_OF_MANY = 3


def note_on_many_jobs(paths: list[str]) -> Note | None:
    """Return a note if the names of the files plainly show several jobs."""
    files = [path for path in paths if os.path.exists(path)]
    folders = [
        x for x in files if os.path.isdir(x) and not os.path.exists(f"{x}/{layout.MANIFEST}")
    ]
    if not folders and len(files) < _LEAST_OF_MANY:
        return None
    from mpidoctor.jobs.listing import Listing
    from mpidoctor.jobs.pairing import paired

    try:
        jobs = paired(Listing(files).found)
    except (InputError, OSError):  # The reader will say what is wrong.
        return None
    plain = sum(job.is_plain for job in jobs)
    # Ranks past 999 have numbers as long as jobs do, but theirs begin at 0.
    has_zero = any(job.id.isdecimal() and not job.id.strip("0") for job in jobs)
    if plain < _LEAST_OF_MANY or (has_zero and plain < len(jobs)):
        return None
    named = shell.join(files) if len(files) < _LEAST_OF_MANY else "PATH..."
    return Note(
        "many-jobs",
        f"These are the outputs of {len(jobs):,} jobs. explain judges them as one, so its counts "
        f"and what it rules out may be wrong. To judge each by itself: mpidoctor jobs {named}",
    )
