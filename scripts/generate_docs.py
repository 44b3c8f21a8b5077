"""Write the parts of the manual that come from the knowledge files, the types and the parser."""

from pathlib import Path

from mpidoctor.cli.main import build_parser
from mpidoctor.cli.man_page import man_page
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.render.causes import causes_page
from mpidoctor.render.json_output import diagnosis_schema, to_json

DOCS = Path(__file__).parent.parent / "docs"


def generated():
    return {
        DOCS / "causes.md": causes_page(load_knowledge()),
        DOCS / "diagnosis.schema.json": to_json(diagnosis_schema()) + "\n",
        DOCS / "mpidoctor.1": man_page(build_parser()),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
