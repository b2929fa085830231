"""The committed page, driven in headless Chromium."""

import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pandas as pd
import pytest

from helpers import ROOT

PAGE = ROOT / "reports" / "index.html"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(params=[(1280, "light"), (390, "dark")], ids=str)
def page(browser, request):
    width, theme = request.param
    page, errors = browser.new_page(viewport={"width": width, "height": 844}, color_scheme=theme, offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("requestfailed", lambda request: errors.append(request.url))
    page.goto(PAGE.as_uri())
    assert page.evaluate("document.documentElement.dataset.theme") == theme
    yield page
    page.close()
    assert not errors


def test_the_verdict_is_on_the_first_screen_and_every_link_leads_somewhere(page):
    answer = page.locator(".verdict div", has_text="Do graph Transformers beat GNNs?").bounding_box()
    assert answer["y"] + answer["height"] < 844 and PAGE.stat().st_size < 5e6
    for link in page.locator("nav a").all():
        link.click()
        assert page.locator(link.get_attribute("href")).bounding_box()["y"] < 844
        assert page.locator("nav").bounding_box()["y"] == 0
    files = page.eval_on_selector_all("a:not([href^='#'])", "links => links.map(link => link.href)")
    assert len(files) > 50 and [url for url in files if not Path(unquote(urlparse(url).path)).is_file()] == []
    alts = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth && image.alt)")
    assert all(len(alt.split()) > 3 for alt in alts)


def test_sorting_puts_the_best_first_and_leaves_the_summaries(page):
    page.get_by_role("button", name="Sparse", exact=True).first.click()
    table, cells = page.locator("#table-sparse"), pd.read_csv(ROOT / "reports" / "tables" / "sparse.csv")
    for heading, position, best in (
        ("Rank", -1, cells["mean_rank"].min()),
        ("ACM", 2, cells.query("dataset == 'acm'")["mean"].max()),
    ):
        table.get_by_role("button", name=heading).click()
        top = table.locator(".sortable tr").first.locator("td").nth(position)
        assert float(top.get_attribute("data-value")) == pytest.approx(best, abs=1e-3)
        assert table.locator("tbody td").first.inner_text() == "Homophily"


def test_a_cell_shows_its_runs_settings_trials_and_the_papers_score(page):
    page.locator("#table-versus_paper .best button").first.click()
    page.locator("dialog[open]").wait_for()
    assert page.locator("dialog h3").inner_text() == "SGC on BlogCatalog, dense split"
    assert page.locator("dialog h4").all_inner_texts() == ["Runs", "Settings", "Trials"]
    runs = pd.read_csv(ROOT / "reports" / "runs.csv").query(
        "model == 'sgc' and dataset == 'blogcatalog' and split == 'dense'"
    )
    shown = page.locator("dialog table").first.locator("td:nth-child(3)").all_inner_texts()
    assert shown == [f"{score:.2f}" for score in runs["test_accuracy"]]
    assert "the published score is 72.61" in page.locator("dialog").inner_text()


def test_names_stay_in_view_and_the_keyboard_reaches_everything(page):
    stops = (
        "[...document.querySelectorAll('a, button, summary')].filter(one => one.tabIndex >= 0 && one.checkVisibility())"
    )
    assert page.evaluate(f"{stops}.length") < 60
    page.locator("#table-dense th button").first.focus()
    for key in ("ArrowRight", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.locator("dialog[open]").wait_for()
    assert page.locator("dialog h3").inner_text() == "APPNP on Photo, dense split"
    page.keyboard.press("Escape")
    lefts = page.evaluate(
        """() => {
        for (const part of document.querySelectorAll("details, .panel")) [part.open, part.hidden] = [true, false];
        return [...document.querySelectorAll(".panel .scroll")].map((frame) => {
            frame.scrollLeft = 9999;
            return frame.querySelector("td.name").getBoundingClientRect().left;
        });
    }"""
    )
    assert min(lefts) >= 0 and page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    before = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.locator("#theme").click()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != before
