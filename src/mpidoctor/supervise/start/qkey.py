"""Try a privileged Q_Key on the nodes of a failed job, whose watchers did not get to that."""

from __future__ import annotations

from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.supervise.start.libraries import SURVEY_SECONDS
from mpidoctor.supervise.survey import survey_nodes


def nodes_refusing_qkeys(line: LaunchLine) -> list[str]:
    """The nodes that refuse it. The trial gets that far only once an ordinary key was accepted."""
    return [
        node.name
        for node in survey_nodes(line, SURVEY_SECONDS).reports.values()
        if node.rdma
        and any(
            x.trial and x.trial.steps.get("privileged_qkey") == "EPERM" for x in node.rdma.devices
        )
    ]
