"""Write the parts of the manual that come from the knowledge files and the types."""

from pathlib import Path

from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.render.causes import causes_page
from mpidoctor.render.json_output import diagnosis_schema, to_json

DOCS = Path(__file__).parent.parent / "docs"


def generated():
    return {
        DOCS / "causes.md": causes_page(load_knowledge()),
        DOCS / "diagnosis.schema.json": to_json(diagnosis_schema()) + "\n",
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
