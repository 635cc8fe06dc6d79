"""A table as CSV, Markdown and LaTeX. Names stay text in all three."""

import re
from dataclasses import asdict
from typing import Any

from lightning_app.experiments.sheet import Sheet

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
LATEX |= {"[": "{[}", "*": "{*}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def records(sheet: Sheet) -> list[dict[str, Any]]:
    """A row a cell, with the column under the table's own word for it."""
    return [
        {sheet.heading if key == "column" else key: value for key, value in asdict(cell).items()}
        for cell in sheet.cells
    ]


def markdown(sheet: Sheet) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(words.split()))

    header, *rows = ([*map(text, row)] for row in sheet.grid())
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (header, rule, *rows)]
    return "\n".join([text(sheet.title), "", *lines, "", text(sheet.legend), ""])


def latex(sheet: Sheet) -> str:
    def text(words: str) -> str:
        return " ".join(words.split()).translate(str.maketrans(LATEX))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in sheet.grid())
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{text(sheet.title)}. {text(sheet.legend)}}}",
            rf"\begin{{tabular}}{{ll{'c' * len(sheet.columns)}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )
