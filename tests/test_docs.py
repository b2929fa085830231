"""The manual's examples, run as they stand."""

import re
import runpy
from pathlib import Path

import pytest

from gtbench.cli.arguments import COMMANDS
from gtbench.report.figures import drawing
from gtbench.report.figures.drawing import rendered
from helpers import ROOT
from test_datasets import mirrored
from test_report import compiled


def followed(page, command):
    """Does what the page says, and returns the files that it shows."""
    shown, text = [], page.read_text(encoding="utf-8")
    for saved_as, language, code in re.findall(r"(?:as `(\S+)`:\n\n)?```(sh|python)\n(.*?)```", text, re.DOTALL):
        if saved_as:
            Path(saved_as).parent.mkdir(exist_ok=True)
            Path(saved_as).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, {})
        else:
            for program, _, arguments in (line.partition(" ") for line in code.splitlines()):
                if "citeseer" in arguments:
                    mirrored("citeseer")
                if program == "cat":
                    shown.append(Path(arguments).read_text(encoding="utf-8"))
                else:
                    status, _, errors = command(arguments)
                    assert (program, status) == ("gtbench", 0), errors
    return shown


@pytest.mark.slow
def test_the_authors_page_gives_what_it_promises(command, whole_fits, monkeypatch):
    main, groups, parts, sweep, damage, rates, methods, outside, stale = followed(ROOT / "docs" / "paper.md", command)
    score = re.search(r"textbf\{TwoStage\}.*?(\d+\.\d\d \$\\pm\$ [\d.]+)", main)[1]
    assert rf"full & \textbf{{{score}}}" in parts and "tuned configuration" in parts
    assert sweep.count("dropout = ") == 3 and rates.count("-shot") == 6 and "TwoStage (stale)" in stale
    assert "net &" in main and groups.count("csbm,degree,") > 2 and damage.count("csbm") == 6
    assert r"GCN~\cite{kipf2017gcn,luo2024classic}" in methods and "logistic (external)" in outside
    monkeypatch.setattr(drawing, "rendered", rendered)
    assert command("report --profile quick --splits sparse 2-shot 5-shot --reports last")[0] == 0
    report = Path("last")
    assert all(
        (report / "figures" / f"{name}.pdf").exists() for name in ("tuning", "label_rate", "curves_twostage_sparse")
    )
    assert "The restart α" in compiled(report)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "ending"), [("add-a-model.md", "mine &"), ("your-own-graph.md", "SwapGT")])
def test_the_guides_end_in_a_latex_table(page, ending, command, workers):
    tables = [content for content in followed(ROOT / "docs" / page, command) if r"\toprule" in content]
    assert tables and all(ending in re.sub(r"\\textsuperscript\{\w+\}", "", table) for table in tables)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "name"), [("generate_models.py", "models.md"), ("generate_findings.py", "case-study.md")]
)
def test_the_generated_pages_are_current(script, name):
    page = runpy.run_path(str(ROOT / "tools" / script))["page"]()
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == page, "run: make docs"


def test_the_manual_has_a_row_for_each_command_and_flag_and_for_no_other():
    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    rows = [re.split(r"(?<!\\)\|", line)[1:3] for line in manual.splitlines() if line.startswith("| `")]
    commands = {name: text for first, text in rows for name in re.findall(r"`([a-z]+)[ `]", first)}
    shared = {flag for first, _ in rows for flag in re.findall(r"`(--[a-z-]+)", first)}
    assert set(commands) == set(COMMANDS) and shared == set(COMMANDS["run"][1])
    for name, (_, flags) in COMMANDS.items():
        assert set(re.findall(r"`(--[a-z-]+)", commands[name])) - shared == set(flags) - shared, name


def test_every_link_leads_to_a_file_and_to_a_heading():
    pages = {path: path.read_text(encoding="utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
    for path, text in pages.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            file = (path.parent / target).resolve() if target else path
            assert file.exists(), (path.name, target)
            headings = re.findall(r"^#+ (.*)", pages.get(file, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (path.name, target, anchor)
