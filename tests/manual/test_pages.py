"""The manual's links lead somewhere, and it names what the code has."""

import re

import pytest

from tests.support.programs import ROOT
from warmprefix.record import Change, Misplaced, Record

README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def quoted(text):
    return set(re.findall(r"`([\w-]+)`", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = {target.name for target, _ in links(README)}

    assert {page.name for page in DOCS.glob("*.md")} - linked == set()


def test_every_record_field_has_one_row():
    first_cells = re.findall(r"(?m)^\|([^|]*)\|", prose(DOCS / "record.md"))
    fields = [field for cell in first_cells for field in quoted(cell)]

    assert sorted(fields) == sorted(Record.__struct_fields__)


@pytest.mark.parametrize(("part", "page"), [(Change, "causes.md"), (Misplaced, "record.md")])
def test_the_fields_of_a_records_parts_are_named(part, page):
    assert set(part.__struct_fields__) - quoted(prose(DOCS / page)) == set()


def test_the_relays_page_names_every_header_and_error():
    source = "".join(path.read_text() for path in (ROOT / "proxy").rglob("*.py"))
    headers = set(re.findall(r"x-warmprefix-[a-z-]+", source))
    errors = set(re.findall(r'Fault\(\s*\d+,\s*"(\w+)"', source))

    assert headers and errors
    assert (headers | errors) - quoted(prose(DOCS / "relay.md")) == set()
