"""The manual's links, and its product files."""

import re

from counterlend.releases.product_file import parse_product
from tests.manual.pages import PAGES, blocks


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES.values():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_example_product_file_is_valid_with_the_other_pages_tables():
    (whole,) = blocks("product-file", "toml")
    tables = [blocks(page, "toml")[0] for page in ("holdout", "releases", "audit")]
    product = parse_product(whole[: whole.index("[holdout]")] + "".join(tables), "The example")
    assert product.holdout.bands
    assert product.release.confirm_alias
    assert parse_product(whole, "The example").counterfactual.treatments
