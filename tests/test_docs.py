"""The links between the pages of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def read_prose(path):
    return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", read_prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_links(path):
    """Return the target file and the anchor of each relative link."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(path))
    return [(path.parent / name if name else path, anchor) for name, anchor in links]


def test_every_link_and_anchor_resolves():
    broken_links = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in list_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]
    assert not broken_links


def test_readme_links_to_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {target for target, _ in list_links(ROOT / "README.md")}
