"""Whatever names a page of the manual, or a heading in one, names one that exists."""

import re

import pytest

from tests.support.examples import EXAMPLES, ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md")), *sorted(EXAMPLES.rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)(.*?)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_pages_that_code_and_examples_name_exist():
    named = {
        (str(path), page)
        for folder in ("scheduler", "plugins", "examples", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml", ".txt", ".tpl", ".toml", ".js", ".html")
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(errors="replace"))
    }
    assert named
    assert [each for each in named if not (ROOT / each[1]).exists()] == []


def test_the_index_has_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {path for path, _ in links(index)} == {index}
