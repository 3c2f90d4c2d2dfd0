"""Each role's work, in Chromium, on the demo."""

import contextlib
import csv
import json
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from counterlend.demo.home import demo_settings
from counterlend.settings import Settings
from tests.support.demo import demo_server
from tests.support.processes import run
from tests.support.programs import need_program

PATIENCE = 120_000  # milliseconds; it only ends a test that has hung
expect.set_options(timeout=PATIENCE)


class Demo:
    def __init__(self, real, server, browser):
        self.settings, self.server, self.browser = demo_settings(real), server, browser

    @contextlib.contextmanager
    def opened(self, url):
        """A page that must log no error, and call no other host."""
        faults, called = [], set()
        with self.browser.new_context(viewport={"width": 1360, "height": 900}) as context:
            context.set_default_timeout(PATIENCE)
            context.on("console", lambda said: said.type == "error" and faults.append(said.text))
            context.on("weberror", lambda thrown: faults.append(thrown.error))
            context.on("request", lambda request: called.add("/".join(request.url.split("/")[:3])))
            page = context.new_page()
            page.goto(url)
            yield page
        assert (faults, called) == ([], {self.server.url})

    @contextlib.contextmanager
    def signed_in(self, role):
        key = run(self.settings, "keys", "create", "--role", role).stdout.strip()
        with self.opened(self.server.url) as page:
            page.get_by_label("API key").fill(key)
            press(page, "Sign in")
            yield page


@pytest.fixture(scope="module")
def demo(tmp_path_factory, demo_home):
    chromium = need_program("chromium", "chromium")
    real = Settings(tmp_path_factory.mktemp("browser") / "home")
    with demo_server(real, demo_home) as server, sync_playwright() as playwright:
        yield Demo(real, server, playwright.chromium.launch(executable_path=chromium))


def press(page, name):
    page.get_by_role("button", name=name).click()


def go(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).click()


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_text(encoding="utf-8-sig")


def charts(page):
    """Each chart's numbers, once it is drawn with its reading."""
    found = {}
    for chart in page.locator("figure").all():
        expect(chart.locator(".plot .main-svg").first).to_be_visible()
        expect(chart.locator(".reading")).to_have_text(re.compile(r"\w.*\.$"))
        text = downloaded(page, chart.get_by_role("link", name="Download CSV"))
        found[chart.get_attribute("id")] = list(csv.DictReader(text.splitlines()))
    assert all(found.values())
    return found


def test_an_analyst_reads_the_declines_drags_the_cut_off_and_looks_into_a_decision(demo):
    with demo.signed_in("analyst") as page:
        assert set(charts(page)) == {"volume"}
        go(page, "The declines")
        curve = charts(page)["profit"]
        readout = page.locator("[data-cut-off]:visible")
        live = readout.get_attribute("data-cut-off")
        box = page.locator("#profit .plot").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 150)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 150, steps=3)
        page.mouse.up()
        dragged = readout.get_attribute("data-cut-off")
        assert float(dragged[:-1]) > float(live[:-1])
        [row] = [one for one in curve if f"{float(one['approve_below']):.2%}" == dragged]
        expect(readout).to_contain_text(f"{float(row['default_rate']):.1%}")

        go(page, "Drift")
        assert {"psi", "score", "arrears"} <= set(charts(page))
        go(page, "Fairness")
        page.get_by_role("link", name="state").click()
        page.wait_for_url("**attribute=state")
        assert {"map", "approval", "denial"} <= set(charts(page))
        go(page, "Identification")
        expect(page.get_by_role("heading", name="The holdout")).to_be_visible()

        go(page, "Decisions")
        page.get_by_label("Answer").select_option("decline")
        with page.expect_navigation():
            press(page, "Search")
        application = page.locator("td.id a").first.inner_text()
        go(page, application)
        assert set(charts(page)) == {"contributions"}
        export = downloaded(page, page.get_by_role("button", name="Audit export"))
        assert json.loads(export)["applications"][0]["application_id"] == application

        go(page, "What-if")
        page.locator("[name='change.loan_amount']").fill("-2000")
        with page.expect_navigation():
            press(page, "Estimate the change")
        causal, _ = charts(page)["change"]
        assert float(causal["low_95"]) < float(causal["pd_change"]) < 0

        go(page, "Releases")
        assert set(charts(page)) == {"decisions", "grid"}
        expect(page.locator("#promote")).to_have_count(0)
        press(page, "Sign out")
        expect(page.get_by_label("API key")).to_be_visible()


def test_an_underwriter_clears_a_referral_on_a_phone(demo):
    with demo.signed_in("underwriter") as page:
        page.set_viewport_size({"width": 390, "height": 800})
        expect(page.get_by_label("Pages").get_by_role("link")).to_have_text(["Queue", "Decisions"])
        application = page.locator("td.id a").first.inner_text()
        go(page, application)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_label("Approve", exact=True).check()
        page.get_by_label("Reason, which").fill("Payslips <b>seen</b>")
        press(page, "Store the review")
        expect(page.locator("#history")).to_contain_text("Payslips <b>seen</b>")
        go(page, "Back to the queue")
        assert application not in page.locator("main").inner_text()


def test_the_printed_link_signs_in_an_admin_who_promotes_and_rolls_back(demo):
    [link] = re.findall(r"\S+/sign-in\S+", demo.server.log.read_text())
    with demo.opened(link) as page:
        press(page, "Pause draws")
        press(page, "Resume draws")
        expect(page.get_by_role("button", name="Pause draws")).to_be_visible()
        for form, version in ("#promote", 2), ("#rollback", 1):
            go(page, "Releases")
            page.locator(form).get_by_label("Reason").fill("The committee agreed")
            page.locator(form).get_by_label("Overrule the gate").check()
            page.locator(form).get_by_role("button").click()
            expect(page.locator(".notice").first).to_contain_text(f"now serves model {version}")
        go(page, "Back to the releases")
        expect(page.locator("#history tbody tr").first).to_contain_text("The committee agreed")
