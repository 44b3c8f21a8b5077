"""The report as one page that needs no network and runs no script."""

from __future__ import annotations

from pathlib import Path

import jinja2

from mpidoctor.diagnose.traced.holders import holders_of
from mpidoctor.diagnose.traced.owners import stack_words
from mpidoctor.knowledge.values import format_size
from mpidoctor.render.terminal import printable
from mpidoctor.report import charts
from mpidoctor.report.contents import Contents, node_lines, setting_lines, software_lines
from mpidoctor.version import __version__

_MAX_STACKS = 8


def to_html(contents: Contents) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(size=format_size, printable=printable, stack_words=stack_words)
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    records = contents.bundle.records
    ranks = charts.watched_ranks(records)
    holders = [each for record in records if record.trace for each in holders_of(record.trace)]
    return environment.from_string(template).render(
        contents=contents,
        diagnosis=contents.diagnosis,
        charts=charts.charts_of(ranks),
        ranks=len(ranks),
        width=charts.WIDTH,
        height=charts.HEIGHT,
        headroom=charts.headroom_by_node(ranks, contents.nodes),
        growing=sorted((each for each in holders if each.rate), key=lambda each: -each.rate)[
            :_MAX_STACKS
        ],
        nodes=[
            (kind, node.name, node_lines(node) + software_lines(node) + setting_lines(node))
            for kind, node in contents.example_nodes()
        ],
        version=__version__,
    )
