"""A table, and its LaTeX, Markdown, CSV and terminal forms. Names stay text in all of them."""

import re
import textwrap
from dataclasses import dataclass, field

import pandas as pd
from tabulate import SEPARATING_LINE, tabulate

from gtbench._files import digest
from gtbench.analysis.results import CellResult
from gtbench.report.markup import has_formula, latex_text, markdown_text, plain_text

_LONGEST_NAME = 200  # file systems allow 255 bytes
ROWS_A_PAGE = 40  # with a caption and notes, in the article class
LATEX_START = rb"% Needs \\usepackage\{booktabs,(graphicx|longtable)"


@dataclass(frozen=True)
class Entry:
    text: str
    value: float | None = None  # what the page sorts by
    marks: str = ""  # superscripts
    bold: bool = False
    underline: bool = False
    cell: CellResult | None = None  # what the page reveals
    aside: str = ""  # what the page alone shows beneath it
    published: str = ""  # the source of the one published score that its row is about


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
    # The rest is for the page.
    tab: str = ""  # a short title
    ascending: tuple[str, ...] = ("Rank",)  # the headings under which less is better
    summaries: tuple[int, ...] = ()  # the groups that sorting leaves in place

    @property
    def name_column(self) -> int:
        return self.header.index("Model") if "Model" in self.header[: self.text_columns] else 0

    @property
    def has_cells(self) -> bool:
        return any(entry.cell for group in self.groups for row in group for entry in row)


def file_name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", lambda match: f"-{ord(match[0]):x}-", text)
    return name if len(name) <= _LONGEST_NAME else f"{name[:60]}-{digest(text)}"


def to_latex(table: Table) -> str:
    def entry(item: Entry) -> str:
        text = latex_text(item.text)
        text = rf"\textbf{{{text}}}" if item.bold else rf"\underline{{{text}}}" if item.underline else text
        return text + (rf"\textsuperscript{{{latex_text(item.marks)}}}" if item.marks else "")

    header = ["\\toprule", " & ".join(map(latex_text, table.header)) + r" \\", "\\midrule"]
    groups = ["\n".join(" & ".join(map(entry, row)) + r" \\" for row in group) for group in table.groups if group]
    body = ["\n\\midrule\n".join(groups), "\\bottomrule"]
    caption = rf"\caption{{{latex_text(f'{table.title}. {table.caption}')}}}\label{{tab:{table.name}{table.part}}}"
    note = (
        rf"\par\smallskip\noindent\parbox{{\linewidth}}{{\scriptsize\raggedright {latex_text(' '.join(table.notes))}}}"
    )
    notes = [note] if table.notes else []
    columns = "l" * table.text_columns + "c" * (len(table.header) - table.text_columns)
    texts = [table.title, table.caption, *table.notes, *(row[0].text for group in table.groups for row in group)]
    mathematics = ",amsmath,amssymb" if any(map(has_formula, texts)) else ""
    if table.long:
        if table.text_columns == len(table.header):  # then the last column holds prose, which must wrap
            columns = r"l*{2}{p{0.15\linewidth}}p{0.5\linewidth}"
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs,longtable}",
                r"{\scriptsize\setlength{\tabcolsep}{3pt}\sloppy",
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
            rf"% Needs \usepackage{{booktabs,graphicx{mathematics}}}",
            r"\begin{table*}[tp]",
            r"\centering\small",
            caption,
            r"\smallskip\setlength{\tabcolsep}{4pt}",
            r"\resizebox*{!}{\ifdim\totalheight>0.75\textheight 0.75\textheight\else\totalheight\fi}{%",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *header,
            *body,
            r"\end{tabular}}}",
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
        return f"{item.text} {'(1)' if item.bold else '(2)' if item.underline else ''}{item.marks}".strip()

    def line(row: list[Entry]) -> list[str]:
        return [f"{row[0].text} {row[0].marks}".strip(), *map(entry, row[1:])]  # a bold name is no first place

    rows = [row for group in table.groups if group for row in [*map(line, group), SEPARATING_LINE]]
    caption = table.caption.replace("Best in bold, second underlined", "(1) is best and (2) second")
    paragraphs = [textwrap.fill(text, 110) for text in (f"{table.title}. {caption}", *table.notes)]
    grid = tabulate(rows[:-1], table.header, disable_numparse=True)
    return plain_text("\n".join([paragraphs[0], "", grid, "", *paragraphs[1:]]))


def to_csv(frame: pd.DataFrame, float_format: str | None = None) -> str:
    def guard(value: object) -> object:  # a spreadsheet would take it for a formula
        live = (
            isinstance(value, str)
            and value.startswith(tuple("=+-@\t\r"))
            and not re.fullmatch(r"[-+]\d+(\.\d+)?", value)
        )
        return f"'{value}" if live else value

    text = [name for name in frame.columns if not pd.api.types.is_numeric_dtype(frame[name])]
    guarded = frame.assign(**{name: frame[name].map(guard) for name in text})
    return guarded.round(6).to_csv(index=False, float_format=float_format, lineterminator="\n")
