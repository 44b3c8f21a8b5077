import json

import pytest

from mpidoctor.cli.main import main


@pytest.fixture
def plan(capsys):
    def run(transport, nodes, each, *options):
        sizes = ["--nodes", str(nodes), "--ranks-per-node", str(each)]
        status = main(
            ["plan", "--json", *["--transport", transport] * bool(transport), *sizes, *options]
        )
        printed = capsys.readouterr()
        return status, json.loads(printed.out) if printed.out else printed.err

    return run
