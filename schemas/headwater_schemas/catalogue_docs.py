"""The catalogue where it is written out. `python -m headwater_schemas.catalogue_docs` rewrites those, in a clone."""

import re
from pathlib import Path

from headwater_schemas.catalogue import CODES


def rendered(root: Path) -> dict[Path, str]:
    """Each file as it should be."""
    docs, routes = root / "docs/findings.md", root / "deploy/alertmanager/alertmanager.yml"
    rows = "".join(
        f"| `{name}` | {code.title} | {code.detector} | {code.severity} | {code.pages} |\n"
        for name, code in CODES.items()
    )
    absences = "|".join(name for name, code in CODES.items() if code.is_absence)
    return {
        docs: re.sub(r"(\| `\w+` \|.*\|.*\|.*\|.*\|\n)+", lambda _: rows, docs.read_text()),
        routes: re.sub(r'(?<=alertname =~ ")silent\|missed_run[^"]*', absences, routes.read_text()),
    }


if __name__ == "__main__":
    for path, text in rendered(Path()).items():
        path.write_text(text)
