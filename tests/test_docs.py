"""The manual's examples and links."""

import re
from pathlib import Path

import pytest

from counterlend.clock import system_clock
from counterlend.releases.product_file import parse_product
from counterlend.settings import Settings
from tests.support.bank import Bank, application
from tests.support.processes import Server
from tests.support.relay import Relay

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_example_product_file_is_valid_with_the_other_pages_tables():
    (whole,) = examples("docs/product-file.md", "toml")
    tables = [examples(f"docs/{page}.md", "toml")[0] for page in ("holdout", "releases", "audit")]
    product = parse_product(whole[: whole.index("[holdout]")] + "".join(tables), "The example")
    assert product.holdout.bands
    assert product.release.confirm_alias
    assert parse_product(whole, "The example").counterfactual.treatments


def test_the_example_client_gets_one_decision_through_a_lost_reply(tmp_path, bundle, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client, settings = {}, Settings(tmp_path / "home")
    exec(examples("docs/api.md", "python")[0], client)
    with (
        Bank(settings, bundle, system_clock) as bank,
        Server(settings, workers=1) as server,
        Relay(int(server.url.rpartition(":")[2])) as relay,
    ):
        url, key = f"http://127.0.0.1:{relay.port}", bank.keys["origination"]
        relay.lose_next_reply_with(b"decision_id")
        answer = client["decide"](url, key, application())
        stored = bank.client.get("/v1/decisions").json()["decisions"]
        assert relay.lost == 1
        assert [one["decision_id"] for one in stored] == [answer["decision_id"]]
        with pytest.raises(ValueError, match="income"):
            client["decide"](url, key, application({}))
