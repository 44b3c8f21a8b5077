"""Write knowledge/data/translations.json from glibc's catalogues (Debian's libc-l10n)."""

import gettext
import json
from collections import defaultdict
from pathlib import Path

from mpidoctor.knowledge.errnos import ERRNOS
from mpidoctor.logs.translations import DATA

CATALOGUES = sorted(Path("/usr/share/locale").glob("*/LC_MESSAGES/libc.mo"))
SIGNALS = [
    "Aborted",
    "Bus error",
    "CPU time limit exceeded",
    "File size limit exceeded",
    "Floating point exception",
    "Illegal instruction",
    "Killed",
    "Segmentation fault",
]
RESOLVER = [
    "Host name lookup failure",
    "Name or service not known",
    "No address associated with hostname",
    "Temporary failure in name resolution",
    "Unknown host",
]
LOADER = [
    "cannot open shared object file",
    "error while loading shared libraries",
    "failed to map segment from shared object",
    "cannot allocate memory in static TLS block",
]


def main():
    if not CATALOGUES:
        raise SystemExit("no libc.mo below /usr/share/locale; install libc-l10n")
    wordings = {texts[0] for _, texts in ERRNOS.values()}
    wordings.update(SIGNALS, RESOLVER, LOADER)
    meanings = defaultdict(set)
    for path in CATALOGUES:
        with path.open("rb") as file:
            catalogue = gettext.GNUTranslations(file)
        for english in wordings:
            meanings[" ".join(catalogue.gettext(english).split())].add(english)
    table = {english: [] for english in sorted(wordings)}
    for text, (english, *others) in sorted(meanings.items()):
        # A wording with two meanings says neither.
        if not others and text.lower() != english.lower():
            table[english].append(text)
    document = {
        "source": "The GNU C Library's message catalogues, by the Translation Project's teams",
        "translations": table,
    }
    DATA.write_text(json.dumps(document, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
