"""A table, and its LaTeX, Markdown, CSV and terminal forms. Names stay text in all of them."""

import re
import textwrap
from dataclasses import dataclass, field

import pandas as pd
from tabulate import SEPARATING_LINE, tabulate

from gtbench.report.results import CellResult

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # after \\, these would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "−": "$-$",
    "≈": r"$\approx$",
    "×": r"$\times$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "–": "--",
    "‘": "`",
    "’": "'",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "γ": r"$\gamma$",
    "λ": r"$\lambda$",
    "ρ": r"$\rho$",
}
_ACCENTED = set(
    "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿßšžčłÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝŠŽČŁ"
)  # pdflatex's default fonts have these


@dataclass(frozen=True)
class Entry:
    text: str
    value: float | None = None  # what the page sorts by
    marks: str = ""  # superscripts
    bold: bool = False
    underline: bool = False
    cell: CellResult | None = None  # what the page reveals


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    header: list[str]
    groups: list[list[list[Entry]]]  # of rows, with a rule between groups
    frame: pd.DataFrame  # the numbers, one observation a row, for the CSV file
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1
    part: str = ""  # tells apart tables that share a name, and so a file
    long: bool = False  # runs over pages; a last column of text wraps


def latex_text(text: str) -> str:
    def escape(character: str) -> str:
        printable = (character.isascii() and character.isprintable()) or character in _ACCENTED
        return _LATEX.get(character, character if printable else f"(U+{ord(character):04X})")

    return "".join(map(escape, text))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda match: f"-{ord(match[0]):x}-", text)


def to_latex(table: Table) -> str:
    def entry(item: Entry) -> str:
        text = latex_text(item.text)
        text = rf"\textbf{{{text}}}" if item.bold else rf"\underline{{{text}}}" if item.underline else text
        return text + (rf"\textsuperscript{{{latex_text(item.marks)}}}" if item.marks else "")

    header = ["\\toprule", " & ".join(map(latex_text, table.header)) + r" \\", "\\midrule"]
    groups = ["\n".join(" & ".join(map(entry, row)) + r" \\" for row in group) for group in table.groups if group]
    body = ["\n\\midrule\n".join(groups), "\\bottomrule"]
    caption = rf"\caption{{{latex_text(f'{table.title}. {table.caption}')}}}\label{{tab:{table.name}{table.part}}}"
    notes = [rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {latex_text(' '.join(table.notes))}}}"] * bool(
        table.notes
    )
    columns = "l" * table.text_columns + "c" * (len(table.header) - table.text_columns)
    if table.long:
        if table.text_columns == len(table.header):  # then the last column holds prose, which must wrap
            columns = columns[:-1] + r"p{0.55\linewidth}"
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs,longtable}",
                r"{\scriptsize",
                rf"\begin{{longtable}}{{{columns}}}",
                caption + r" \\",
                *header,
                r"\endfirsthead",
                *header,
                r"\endhead",
                *body,
                r"\end{longtable}}",
                *notes,
                "",
            ]
        )
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table*}[tp]",
            r"\centering\small",
            caption,
            r"\smallskip\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *header,
            *body,
            r"\end{tabular}}",
            *notes,
            r"\end{table*}",
            "",
        ]
    )


def to_markdown(table: Table) -> str:
    def entry(item: Entry) -> str:
        text = markdown_text(item.text)
        text = f"**{text}**" if item.bold else f"<ins>{text}</ins>" if item.underline else text
        return text + (f"<sup>{markdown_text(item.marks)}</sup>" if item.marks else "")

    alignment = [":--" if index < table.text_columns else "--:" for index in range(len(table.header))]
    rows = [list(map(markdown_text, table.header)), alignment]
    rows += [list(map(entry, row)) for group in table.groups for row in group]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = "\n".join(f"- {markdown_text(note)}" for note in table.notes)
    return (
        "\n\n".join(filter(None, [f"**{markdown_text(table.title)}.** {markdown_text(table.caption)}", grid, notes]))
        + "\n"
    )


def to_terminal(table: Table) -> str:
    def entry(item: Entry) -> str:
        return f"{item.text} {'(1)' * item.bold}{'(2)' * item.underline}{item.marks}".strip()

    rows = [
        row for group in table.groups if group for row in [*([list(map(entry, row)) for row in group]), SEPARATING_LINE]
    ]
    caption = table.caption.replace("Best in bold, second underlined", "(1) is best and (2) second")
    paragraphs = [textwrap.fill(text, 110) for text in (f"{table.title}. {caption}", *table.notes)]
    return "\n".join([paragraphs[0], "", tabulate(rows[:-1], table.header, disable_numparse=True), "", *paragraphs[1:]])


def to_csv(frame: pd.DataFrame) -> str:
    def guard(value: object) -> object:  # a spreadsheet would take it for a formula
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    text = [name for name in frame.columns if not pd.api.types.is_numeric_dtype(frame[name])]
    guarded = frame.assign(**{name: frame[name].map(guard) for name in text})
    return guarded.round(6).to_csv(index=False, lineterminator="\n")
