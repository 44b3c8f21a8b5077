"""Fill the page's template."""

from __future__ import annotations

from pathlib import Path

import jinja2

from mpidoctor.knowledge.values import counted, format_size
from mpidoctor.record.reports import SIGNATURE
from mpidoctor.render.diagnosis import headline_without_finding
from mpidoctor.render.memory import memory_sentences
from mpidoctor.render.routes import route_lines
from mpidoctor.render.terminal import printable
from mpidoctor.report.contents import Contents
from mpidoctor.report.lead import nodes_in_short
from mpidoctor.report.page import charts
from mpidoctor.report.page.headroom import headroom_by_node
from mpidoctor.report.page.path_map import path_map
from mpidoctor.report.page.stacks import stacks_of
from mpidoctor.report.page.timeline import timeline_of
from mpidoctor.report.stack_tree import stack_tree
from mpidoctor.version import __version__


def to_html(contents: Contents, is_redacted: bool) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        size=format_size, counted=counted, in_short=nodes_in_short, route_lines=route_lines
    )
    records, knowledge = contents.case.records, contents.knowledge
    memory = contents.diagnosis.memory
    return environment.get_template("page.html").render(
        contents=contents,
        diagnosis=contents.diagnosis,
        headline=headline_without_finding(contents.diagnosis),
        timeline=timeline_of(records, knowledge),
        memory=memory and memory_sentences(memory),
        path_maps=[path_map(each) for each in contents.networks],
        headroom=headroom_by_node(records, contents.blamed, knowledge),
        stacks=stacks_of(records, knowledge),
        tree=stack_tree(contents.diagnosis.rank_groups),
        width=charts.WIDTH,
        height=charts.HEIGHT,
        signature=SIGNATURE,
        version=__version__,
        is_redacted=is_redacted,
    )


def _as_text(value: object) -> object:
    """Escaping leaves control characters, and those that reverse a line, as they are."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return "\n".join(printable(line.expandtabs()) for line in value.split("\n"))
