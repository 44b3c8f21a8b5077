"""The overview of many jobs as one page, which needs no network."""

from __future__ import annotations

from pathlib import Path

import jinja2

from mpidoctor.jobs.overview import Overview
from mpidoctor.jobs.summary import JobSummary
from mpidoctor.knowledge.values import counted
from mpidoctor.record.reports import SIGNATURE
from mpidoctor.render import jobs as words
from mpidoctor.render.terminal import printable
from mpidoctor.version import __version__

_MOST_ROWS = 200


def overview_page(overview: Overview) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        # Escaping leaves control characters, and those that reverse a line, as they are.
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    by_trouble: dict[str, list[JobSummary]] = {}
    for job in reversed(overview.jobs):
        if job.trouble:
            by_trouble.setdefault(job.trouble, []).append(job)
    return environment.get_template("jobs.html").render(
        overview=overview,
        words=words,
        by_trouble=by_trouble,
        largest=max(map(len, by_trouble.values()), default=1),
        most=_MOST_ROWS,
        signature=SIGNATURE,
        version=__version__,
    )
