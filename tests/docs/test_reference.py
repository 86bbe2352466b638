"""The manual's tables, held against the code."""

import re
from pathlib import Path

from clawmini.core import limits

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "s": 1, "minutes": 60, "hours": 3600, "days": 86400, "KiB": limits.KIB, "MiB": limits.MIB}


def rows(page):
    """Those of all the page's tables."""
    table = "".join(re.findall(r"^\|.*\n\|[-|]+\n((?:\|.*\n)+)", (ROOT / "docs" / page).read_text(), re.MULTILINE))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


def test_every_limit_stands_in_the_table_with_its_value():
    documented = {}
    for _, value, _, name in rows("limits.md"):
        number, _, unit = value.replace(",", "").partition(" ")
        documented[name.strip("`")] = int(number) * UNITS[unit]

    assert documented == {n: value for n, value in vars(limits).items() if n.isupper() and n not in ("KIB", "MIB")}


def test_links_lead_somewhere_and_the_index_lists_every_page():
    index, pages = ROOT / "docs/README.md", sorted((ROOT / "docs").glob("*.md"))
    linked = {
        page: {(page.parent / target).resolve() for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())}
        for page in (*ROOT.glob("*.md"), ROOT / "examples/README.md", *pages, *ROOT.glob("docs/reference/*.md"))
    }

    assert [target for targets in linked.values() for target in targets if not target.exists()] == []
    assert linked[index] >= set(pages) - {index}
    assert index in linked[ROOT / "README.md"]
