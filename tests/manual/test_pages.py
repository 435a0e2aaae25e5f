"""The manual's links lead somewhere, and it names what the code has."""

import re

import pytest

from tests.support.programs import ROOT
from warmprefix.cli.run.variables import CLOUD_VARIABLES, FAMILIES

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


def source():
    return "".join(path.read_text() for path in (ROOT / "proxy").rglob("*.py"))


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


def test_the_apis_page_names_every_route():
    routes = set(re.findall(r'"(?:/api/)?([\w-]+)"[:,] api\.', source()))
    page = prose(DOCS / "api.md").replace("/api/", "")

    assert routes and routes - quoted(page) == set()


def test_what_is_shipped_names_only_pages_that_exist():
    folders = ("proxy", "config", "k8s", "bench")
    files = [ROOT / "compose.yaml", *(it for name in folders for it in (ROOT / name).rglob("*.*"))]
    named = {
        (page.decode(), path.name)
        for path in files
        if path.is_file() and path.suffix != ".pyc"
        for page in re.findall(rb"docs/([\w-]+\.md)", path.read_bytes())
    }

    assert named and [it for it in sorted(named) if not (DOCS / it[0]).exists()] == []


def test_the_relays_page_names_every_header_and_error():
    headers = set(re.findall(r"x-warmprefix-[a-z-]+", source()))
    errors = set(re.findall(r'Fault\(\s*\d+,\s*"(\w+)"', source()))

    assert headers and errors
    assert (headers | errors) - quoted(prose(DOCS / "relay.md")) == set()


def test_the_clients_page_names_every_variable_that_run_sets():
    names = {it.name for it in CLOUD_VARIABLES}.union(*(it.variables for it in FAMILIES))

    assert names - quoted(prose(DOCS / "clients.md")) == set()
