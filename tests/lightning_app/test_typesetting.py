"""A finished table, as it goes into a paper."""

import re

import pytest

from lightning_app.report.figures import COLUMN, styled
from lightning_app.report.studies import draw_table
from lightning_app.study.results_table import Cell, ResultsTable, latex


def table_of(columns, measured, published):
    cells = [
        Cell(method, source, column, **{field: value})
        for source, field, rows in (
            ("measured", "final", measured),
            ("published", "as_published", published),
        )
        for method, values in rows.items()
        for column, value in zip(columns, values, strict=True)
    ]
    return ResultsTable("Title", "column", {name: name for name in columns}, cells, "Legend.")


def test_the_best_is_bold_and_published_times_do_not_compete_with_ours():
    measured, published = {"a": [90, 13], "b": [95, 480]}, {"a": [97.5, 1.125], "c": [91, 60.5]}
    text = latex(table_of(["accuracy", "milliseconds"], measured, published))
    assert re.findall(r"boldmath ([\d.]+)", text) == ["13.00", "95.0", "97.50", "1.125"]
    assert "60.500" in text


def test_a_published_accuracy_competes_with_ours_as_published_and_not_with_the_final_one():
    table = table_of(["accuracy"], {"ours": [88.9]}, {"a": [81.53], "b": [79.46]})
    table.cells[0].as_published = 80.5
    assert re.findall(r"boldmath ([\d.]+)", latex(table)) == ["81.53"]
    table.cells[0].as_published = 82
    assert re.findall(r"boldmath ([\d.]+)", latex(table)) == ["82.0"]


def test_a_method_that_did_not_fit_is_marked_and_never_bold():
    table = table_of(["accuracy", "seconds"], {"a": [90, 30], "b": [80, 20], "c": [99, 1]}, {})
    table.unfitted, table.plot = ["c"], "scatter"
    assert re.findall(r"boldmath ([\d.]+)", latex(table)) == ["90.0", "20.0"]
    assert table.grid()[-1] == ["c", "did not fit", "99.0", "1.0"]
    assert draw_table(table).legends[0].texts[-1].get_text() == "c\n(did not fit)"


def test_a_column_that_never_differs_becomes_a_comment_and_a_row_may_cite():
    table = table_of(["accuracy", "parameters"], {"a": [90, 1], "b": [95, 1]}, {})
    table.latex_names = {"b": r"B~\cite{b}"}
    lines = latex(table).splitlines()
    assert "% Every row has parameters: 1.00." in lines
    assert lines[lines.index(r"\midrule") + 2] == r"B~\cite{b} & {\bfseries\boldmath 95.0} \\"


@pytest.mark.parametrize(
    ("values", "shown"), [((0.52, 8.284), ["0.52", "8.28"]), ((0.0123, 0.127), ["0.012", "0.127"])]
)
def test_a_small_figure_keeps_two_digits(values, shown):
    cells = [Cell(str(value), "measured", "G", value) for value in values]
    table = ResultsTable("Costs", "column", {"G": "multiply_adds"}, cells, "")
    assert [row[2] for row in table.grid()[1:]] == shown


def test_a_plot_of_one_column_fits_a_papers_with_each_point_on_its_rows_line():
    name = "Motion PointNet's encoder, pretrained"
    table = table_of(["accuracy"], {"a": [90], name: [95]}, {name: [97.5], "c": [91]})
    table.cells[0].as_published = 92
    with styled():
        figure = draw_table(table)
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
    assert figure.get_figwidth() == COLUMN and 0 <= drawn.x0 < drawn.x1 <= COLUMN
    [axes] = figure.axes
    names = [" ".join(label.get_text().split()) for label in axes.get_yticklabels()]
    points = {(names[int(y)], x) for line in axes.lines for x, y in line.get_xydata()}
    assert points == {("a", 90), ("a", 92), (name, 95), (name, 97.5), ("c", 91)}
