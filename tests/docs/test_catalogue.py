import re
from pathlib import Path

import headwater
from headwater_processors.signals.measures import MEASURES
from headwater_schemas.catalogue import CODES
from headwater_schemas.catalogue_docs import rendered
from tests.formats.surface import DOCUMENTED

ROOT = Path(__file__).parents[2]


def test_the_docs_and_the_inhibitions_are_in_step_with_the_catalogue():
    stale = [path.name for path, text in rendered(ROOT).items() if path.read_text() != text]
    assert not stale, "run python -m headwater_schemas.catalogue_docs"


def test_every_code_that_a_detector_names_is_in_the_catalogue():
    source = "".join(path.read_text() for path in (ROOT / "processors").rglob("*.py"))
    named = set(re.findall(r'(?:code=|judge\.report\(\s*run,\s*|Report\(\s*)"(\w+)"', source))
    named |= {measure.code for measure in MEASURES.values()}
    assert len(named) > 20
    assert named <= CODES.keys()


def test_the_page_of_the_api_lists_every_public_name():
    listed = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/api.md").read_text()))
    assert {*headwater.__all__, *DOCUMENTED} <= listed
