"""`compare`: where one model beats another, in the terminal and as CSV, LaTeX and a figure."""

from argparse import Namespace
from pathlib import Path

from gtbench._files import begins_with, require_target, write_bytes
from gtbench._messages import GtbenchError
from gtbench.analysis.pairs import COLUMNS, pair_of
from gtbench.report.figures.drawing import is_our_picture, styled
from gtbench.report.pairs import pair_figure, pair_table
from gtbench.report.tables import formats
from gtbench.request import SCRATCH, Request, keep_scratch_out_of_git

_OURS = {
    ".csv": begins_with(",".join(COLUMNS).encode()),
    ".tex": begins_with(formats.LATEX_START + rb"(?s:.*?)\\caption\{.* against "),
    ".pdf": is_our_picture,
    ".png": is_our_picture,
}


def main(arguments: Namespace) -> int:
    splits = arguments.split and [arguments.split]
    request = Request.from_arguments(arguments, models=[arguments.first, arguments.second], splits=splits, studies=[])
    if arguments.out:
        _require_targets(arguments.out)
    pair = pair_of(request)
    out = arguments.out or SCRATCH / "compare" / f"{formats.file_name('_'.join([*pair.models, pair.split]))}.csv"
    _require_targets(out)
    table = pair_table(pair, name := formats.file_name(out.stem))
    with styled():
        picture = pair_figure(pair, name)
    contents = formats.to_csv(table.frame).encode(), formats.to_latex(table).encode(), picture.pdf, picture.png
    for suffix, content in zip(_OURS, contents, strict=True):
        write_bytes(out if suffix == ".csv" else out.with_suffix(suffix), content)
    keep_scratch_out_of_git(out.parent)
    print(f"{formats.to_terminal(table)}\nWrote {out}, with .tex, .pdf and .png beside it.")
    return 0


def _require_targets(out: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise GtbenchError(f"{out} must end in .csv; the LaTeX and the figure are written beside it")
    for suffix, is_ours in _OURS.items():
        require_target(out if suffix == ".csv" else out.with_suffix(suffix), "a comparison", is_ours)
