"""Check that each signature finds its own samples."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.knowledge.schema import Knowledge, Signature, each
from mpidoctor.logs.match import Matcher
from mpidoctor.logs.paste import pages


def sample_problems(knowledge: Knowledge) -> Iterator[str]:
    matcher = Matcher(knowledge)
    for signature in knowledge.signatures.values():
        for sample in each(signature.sample):
            if problem := _problem(signature, sample, matcher):
                yield f"signature {signature.id!r}: {problem}: {sample[:200]!r}"


def _problem(signature: Signature, sample: str, matcher: Matcher) -> str | None:
    hits = [hit for hit in matcher.hits(pages(sample)[0], "") if hit.signature == signature.id]
    if not hits:
        return "it does not match its sample"
    if not any(literal.lower() in sample.lower() for literal in each(signature.literal)):
        return "no literal stands in its sample as written"
    if signature.facts and signature.role == "clue" and not any(hit.facts for hit in hits):
        return "its sample states none of its facts"
    return None
