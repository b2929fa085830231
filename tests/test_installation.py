import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from helpers import ROOT, python
from test_report import compiled
from test_wrapping import write_net


def installed_files():
    return sorted(path for path in Path("site").rglob("*") if "__pycache__" not in path.parts)


@pytest.mark.slow
def test_the_wheel_has_one_package_and_works_in_an_empty_folder(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist", cwd=ROOT)
    (wheel,) = Path("dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    assert [path.name for path in Path("site").iterdir() if path.suffix != ".dist-info"] == ["gtbench"]
    shipped = {path.relative_to(ROOT) for path in ROOT.glob("results/**/*.json*")}
    assert all(Path("site/gtbench/builtin", path).exists() for path in shipped)
    # The loops take most of a minute to compile, so the checkout's machine code serves.
    kernels = {"ignore": shutil.ignore_patterns("*.pyc"), "dirs_exist_ok": True}
    shutil.copytree(ROOT / "benchmark/gtbench/nn/kernels", "site/gtbench/nn/kernels", **kernels)
    before = installed_files()
    shutil.rmtree("dist")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "PYTHONDONTWRITEBYTECODE": "1"}
    assert str(tmp_path) in python("-c", "import gtbench; print(gtbench.__file__)", env=environment)
    typed = f"{write_net()}:Net"
    for line in (
        f"--profile quick --models {typed} swapgt --splits sparse --studies none --trials 0 --jobs 1",
        "table --profile quick --trials 0 --split sparse --out main.tex",
    ):
        python("-m", "gtbench", *line.split(), env=environment)
    Path("report.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{main}\end{document}"
    )
    assert {"net", "SwapGT"} < set(re.findall(r"net|SwapGT|Model", compiled(".")))
    assert Path("site/gtbench/builtin/README.md").is_file() and Path("site/gtbench/builtin/docs/paper.md").is_file()
    assert installed_files() == before


def test_another_datasets_package_still_imports_from_the_checkout(tmp_path):
    Path("datasets").mkdir()
    Path("datasets/__init__.py").write_text("owner = 'someone else'")
    code = "import gtbench, datasets; print(datasets.owner)"
    assert python("-c", code, cwd=ROOT, env={**os.environ, "PYTHONPATH": str(tmp_path)}) == "someone else\n"
