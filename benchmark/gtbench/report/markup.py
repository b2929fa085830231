"""Text in each format. All of it stays text, except for mathematics that `authored` has marked."""

import re
from collections.abc import Callable
from functools import cache

from markupsafe import Markup, escape

# Two code points that Unicode keeps out of all text enclose a formula.
_MARKED = re.compile("\ufdd0([^\ufdd0\ufdd1]*)\ufdd1")
_DOLLARS = re.compile(r"\$(?=\S)([^$]*[^$\s\\])\$(?!\d)")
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
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "©": r"\copyright{}",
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


def authored(text: str) -> str:
    """For what a model's author wrote: `$…$` is typeset if it is mathematics that figures can draw too."""
    return _DOLLARS.sub(lambda match: f"\ufdd0{match[1]}\ufdd1" if _is_formula(match[1]) else match[0], text)


@cache
def _is_formula(source: str) -> bool:
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${source}$")
    except ValueError:
        return False
    return source.isascii() and not re.search(r"(?<!\\)[%#&]|\^\^", source)


def _rendered(text: str, prose: Callable[[str], str], formula: Callable[[str], str]) -> str:
    pieces = enumerate(_MARKED.split(text))
    return "".join(formula(piece) if index % 2 and _is_formula(piece) else prose(piece) for index, piece in pieces)


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def has_formula(text: str) -> bool:
    return bool(_MARKED.search(text))


def plain_text(text: str) -> str:
    return _rendered(text, str, "${}$".format)


def figure_text(text: str) -> str:
    """For matplotlib with `parse_math`."""
    return _rendered(text, lambda piece: piece.replace("$", r"\$"), "${}$".format)


def latex_text(text: str) -> str:
    def escaped(character: str) -> str:
        printable = (character.isascii() and character.isprintable()) or character in _ACCENTED
        return _LATEX.get(character, character if printable else f"(U+{ord(character):04X})")

    return _rendered(text, lambda piece: "".join(map(escaped, piece)), "${}$".format)


def markdown_text(text: str) -> str:
    def escaped(piece: str) -> str:
        piece = re.sub(r"([\\`*_\[\]|$~])", r"\\\1", piece)
        return piece.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    signs = {ord("|"): r"\vert ", ord("<"): r"\lt ", ord(">"): r"\gt "}
    return _rendered(text, escaped, lambda source: f"${source.translate(signs)}$")


def html_text(text: str) -> Markup:
    return Markup(_rendered(text, lambda piece: str(escape(piece)), _html_formula))


def _html_formula(source: str) -> str:
    """Symbols, indices and fractions. Anything else keeps its argument and loses its style."""
    from matplotlib.mathtext import get_unicode_index

    def symbol(match: re.Match[str]) -> str:
        try:
            return chr(get_unicode_index(match[0].strip()))
        except ValueError:
            return "" if match.string[match.end() :].startswith("{") else match[1]

    source = re.sub(r"\\frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2", source)
    source = str(escape(re.sub(r"\\[,;:! ]", " ", re.sub(r"\\([A-Za-z]+) ?", symbol, source))))
    for sign, tag in (("^", "sup"), ("_", "sub")):
        source = re.sub(rf"\{sign}(?:\{{([^{{}}]*)\}}|(\w))", rf"<{tag}>\1\2</{tag}>", source)
    return f"<i>{re.sub('[{}]', '', source)}</i>"
