"""The page, built from the shipped records and driven in headless Chromium."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pandas as pd
import pytest

from gtbench.analysis.comparisons import compare
from gtbench.analysis.results import Row
from helpers import ROOT, results_of
from test_report import compiled

# One process builds the report for them all.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shipped")]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(params=[(1280, "light"), (390, "dark")], ids=str)
def page(browser, shipped_report, request):
    width, theme = request.param
    page, errors = browser.new_page(viewport={"width": width, "height": 844}, color_scheme=theme, offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("requestfailed", lambda request: errors.append(request.url))
    page.goto((shipped_report / "index.html").as_uri())
    assert page.evaluate("document.documentElement.dataset.theme") == theme
    yield page
    page.close()
    assert not errors


def test_the_verdict_is_on_the_first_screen_and_every_link_leads_somewhere(page):
    for question in ("Do graph Transformers beat GNNs?", "SwapGT's paper claims that it is the best on every graph"):
        answer = page.locator(".verdict div", has_text=question).bounding_box()
        assert answer["y"] + answer["height"] < 844
    assert page.locator("#manual").bounding_box()["x"] < page.viewport_size["width"]
    for link in page.locator("nav div a").all():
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
    assert page.locator("dialog h4").all_inner_texts() == [
        "To train run 0 again, and compare",
        "To tune and train it afresh, with today's search",
        "Runs",
        "Settings of all runs",
        "Trials",
    ]
    assert (
        page.locator("dialog pre").first.inner_text()
        == "gtbench verify --models sgc --datasets blogcatalog --splits dense"
    )
    runs = pd.read_csv(ROOT / "reports" / "runs.csv").query(
        "model == 'sgc' and dataset == 'blogcatalog' and split == 'dense'"
    )
    shown = page.locator("dialog table").first.locator("td:nth-child(3)").all_inner_texts()
    assert shown == [f"{score:.2f}" for score in runs["test_accuracy"]]
    assert re.search(r"the published score is 72.61 .*\. Unexplained\.", page.locator("dialog").inner_text())


def test_names_stay_in_view_and_the_keyboard_reaches_everything(page):
    stops = (
        "[...document.querySelectorAll('a, button, summary')].filter(one => one.tabIndex >= 0 && one.checkVisibility())"
    )
    assert page.evaluate(f"{stops}.length") < 80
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


def test_the_theme_survives_a_reload_and_printing_is_light(page):
    def paper():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    before = paper()
    for is_changed in (True, False):
        page.locator("#theme").click()
        page.reload()
        assert (paper() != before) == is_changed
        page.emulate_media(media="print")
        assert (
            paper() == "rgb(255, 255, 255)" and page.evaluate("getComputedStyle(document.images[0]).filter") == "none"
        )
        page.emulate_media(media="screen")


def rows_of(part):
    return part.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def test_filters_combine_and_show_time(page):
    part = page.locator("#filters")
    slices = pd.read_csv(ROOT / "reports/tables/leaderboard_slices.csv").query("slice == 'few labels'")
    part.get_by_label("Labels").select_option("few labels")
    expected = [[f"{100 * one.win_rate:.0f}", f"{one.mean_rank:.1f}"] for one in slices.itertuples()]
    assert [row[2:4] for row in rows_of(part)][:3] == expected[:3]
    assert float(rows_of(part)[0][5]) == pytest.approx(slices["seconds"].iloc[0], abs=0.06)
    part.get_by_label("Homophily").select_option("heterophilous")
    assert part.locator("output").inner_text().startswith("3 columns on 3 graphs: BlogCatalog")
    cells = pd.read_csv(ROOT / "reports/tables/sparse.csv").query("model == 'gcn'").set_index("dataset")["mean"]
    assert {row[0]: row[4] for row in rows_of(part)}[
        "GCN"
    ] == f"{cells[['blogcatalog', 'uai2010', 'flickr']].mean():.2f}"
    part.get_by_label("Field").select_option("shopping")
    assert rows_of(part) == [] and "No recorded column" in part.locator("output").inner_text()


def test_any_two_models_stand_side_by_side_with_the_tables_verdicts(page):
    part, results = page.locator("#duel"), results_of(results=ROOT / "results")
    for select, model in zip(part.locator("select").all(), ("swapgt", "sgc"), strict=True):
        select.select_option(model)
    leads = [
        compare(results, Row("swapgt", ""), Row("sgc", ""), dataset, split)
        for split in results.splits
        for dataset in results.begun(split)
    ]
    shown = rows_of(part)
    assert [float(row[3].replace("−", "-")) for row in shown] == pytest.approx([one.mean for one in leads], abs=0.006)
    assert [row[5] for row in shown] == [{1: "SwapGT", -1: "SGC", 0: ""}[one.sign] for one in leads]
    assert {row[5] for row in shown} >= {"SwapGT", ""}


def test_each_row_of_the_given_splits_opens_its_own_published_score(page):
    page.locator("[aria-controls=table-versus_paper_official]").click()
    pairs = page.evaluate(
        """async () => {
        const pairs = [];
        for (const row of document.querySelectorAll("#table-versus_paper_official tbody tr")) {
            await reveal(row.querySelector("button").dataset);
            pairs.push([row.cells[4].textContent, document.querySelector("dialog > div").textContent]);
        }
        return pairs;
    }"""
    )
    assert len(pairs) > 40 and all(re.findall(r"published score is (\S+)", text) == [score] for score, text in pairs)


def test_copied_latex_follows_the_sorting_and_compiles(page):
    page.evaluate("() => { navigator.clipboard.writeText = async (text) => { window.copied = text; }; }")
    table = page.locator("#table-dense")
    table.get_by_role("button", name="Flickr").click()
    table.get_by_role("button", name="Copy LaTeX").click()
    latex, names = (
        page.evaluate("window.copied"),
        table.locator("td.name").evaluate_all("cells => cells.map(cell => cell.firstChild.textContent)"),
    )
    assert re.findall(r"^([\w (),'-]+?)(?:\\textsuperscript\S*)? &", latex, re.MULTILINE) == ["Model", *names]
    assert names[1] != "SGC"
    Path("report.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs,graphicx}}\\begin{{document}}{latex}\\end{{document}}"
    )
    assert "Homophily" in compiled(".")


def test_close_and_the_headers_stay_in_view_and_the_words_are_plain(page):
    page.set_viewport_size({"width": page.viewport_size["width"], "height": 600})
    frame = page.locator("#table-dense .scroll")
    frame.evaluate("frame => { frame.scrollIntoView(); frame.scrollTop = 9999; }")
    assert frame.evaluate("frame => frame.scrollTop") > 50
    assert 0 < frame.locator("th").nth(1).bounding_box()["y"] < 100
    frame.locator("td button").last.click()
    page.locator("dialog[open] > div").evaluate("content => content.scrollTop = 9999")
    assert 0 < page.get_by_role("button", name="Close").bounding_box()["y"] < 120
    text = page.locator("main").text_content()
    assert "A study, or ablation, removes" in text and not re.search(
        r"(?i)\b(official split|rungs?|cohorts?|(un)?decided)\b", text
    )
