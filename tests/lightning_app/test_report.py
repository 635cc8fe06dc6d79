"""`motion-pde report`, and the figures in it."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor
from runs import rows

from lightning_app import Model
from lightning_app.report.drawing import MARK_COLOUR
from lightning_app.report.features import (
    NamedClip,
    circles_section,
    response_section,
    spectrum_section,
)
from lightning_app.report.figures import figure_bytes
from lightning_app.report.results import (
    accuracy_section,
    confusion_section,
    mistakes_section,
    precision_recall_section,
)
from lightning_app.report.studies import draw_heat_map
from lightning_app.run.folder import Predictions
from lightning_app.study.results_table import Cell, ResultsTable
from motion_pde import Tokens

pytestmark = pytest.mark.slow

NAMES = ["<script>document.title='run'</script>", "=1+1 $x_$ & <b>", "挥手"]
FIGURES = [
    "accuracy-by-class-and-subject",
    "confusion-matrix",
    "curves",
    "feature-spectrum",
    "features-by-class",
    "features-on-the-circle",
    "points-of-highest-response",
]
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
# Shows the page in a frame, and writes down what the browser has made of it.
OBSERVER = """<iframe src="report.html" width="1100" onload="
const page = contentDocument;
document.body.textContent = JSON.stringify({
  title: page.title, text: page.body.innerText, markup: page.querySelectorAll('script, b').length,
  widths: [...page.images].map(image => image.naturalWidth),
  overflows: page.documentElement.scrollWidth > 1100,
})"></iframe>"""


@pytest.fixture(scope="module")
def reported(cli, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reported")
    flags = [f"--data.dataset.classes={json.dumps(NAMES)}", "--model.lr=0", "--run_dir", folder]
    assert cli("fit", *small, *flags).status == 0
    assert cli("report", folder, "--json").json == {"report": str(folder / "report.html")}
    return folder


def titles(folder):
    return re.findall("<h3>(.*)</h3>", (folder / "report.html").read_text())


def mistakes(folder):
    return [row for row in rows(folder / "probabilities.csv") if row["label"] != row["predicted"]]


def animations(folder):
    page = (folder / "report.html").read_text()
    return [base64.b64decode(text) for text in re.findall('image/gif;base64,([^"]*)', page)]


def test_each_mistake_has_a_small_animation_and_its_name_below(reported):
    page, gifs = (reported / "report.html").read_text(), animations(reported)
    assert len(set(gifs)) == len(mistakes(reported)) > 0
    assert all(len(gif) < 60_000 and Image.open(BytesIO(gif)).n_frames > 1 for gif in gifs)
    assert all(f"<figcaption>{Path(row['path']).name}" in page for row in mistakes(reported))


def test_the_mistakes_keep_their_animations_when_the_recordings_move(
    cli, reported, msr_root, tmp_path
):
    moved = shutil.copytree(msr_root, tmp_path / "moved")
    assert cli("report", reported, "--data.root", moved, "--out", tmp_path).status == 0
    assert animations(tmp_path) == animations(reported)


def test_the_mistakes_are_still_listed_when_the_recordings_are_gone(cli, reported, tmp_path):
    assert cli("report", reported, "--data.root", tmp_path / "gone", "--out", tmp_path).status == 0
    page = (tmp_path / "report.html").read_text()
    assert all(f"<td>{Path(row['path']).name}</td>" in page for row in mistakes(reported))
    assert not animations(tmp_path) and "pictures of mistakes, were left out" in page


def test_a_run_has_every_figure_on_the_page_and_as_a_pdf(reported):
    page, files = (reported / "report.html").read_text(), sorted(reported.glob("figures/*"))
    assert [path.stem for path in files] == FIGURES
    assert all(path.read_bytes().startswith(b"%PDF") for path in files)
    embedded = ["data:image"] * (len(files) + len(mistakes(reported)))
    assert re.findall(r'(?:src|href)="(.{10})', page) == embedded
    assert "<script" not in page and "&lt;script&gt;" in page and "<td>=1+1 $x_$ &amp;" in page
    assert rows(reported / "probabilities.csv")[2]["label"] == f"'{NAMES[1]}"


@pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")
def test_a_browser_draws_every_figure_and_keeps_names_as_text(reported, tmp_path):
    shutil.copy(reported / "report.html", tmp_path)
    (tmp_path / "observer.html").write_text(OBSERVER)
    off = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", "--allow-file-access-from-files", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path}/profile", *(f"--disable-{name}" for name in off)]
    if os.geteuid() == 0:  # Chromium does not start as root with its sandbox
        flags.append("--no-sandbox")
    command = [BROWSER, *flags, (tmp_path / "observer.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert len(seen["widths"]) == len(FIGURES) + len(mistakes(reported))
    assert min(seen["widths"]) > 100 and not seen["overflows"]
    assert all(name in seen["text"] for name in NAMES)
    assert (seen["title"], seen["markup"]) == (f"{reported.name} · motion-pde", 0)


def test_without_the_data_the_rest_still_stands_and_the_gap_is_explained(cli, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "result.json").unlink()
    assert cli("report", folder, "--data.root", tmp_path / "gone").status == 0
    assert titles(folder) == ["Result", "Curves", "Features"]
    assert "has not finished" in (page := (folder / "report.html").read_text()) and "gone" in page


def test_a_table_stands_beside_the_published_figures(cli, tmp_path):
    cells = [Cell(NAMES[0], "measured", "4", 81.25, 0.5, recordings=9, seeds=2)]
    cells += [Cell("unfinished", "measured", "4"), Cell("theirs", "published", "4", None, None, 90)]
    ResultsTable("Table", "frames", {"4": "accuracy"}, cells, "Words", 2).write(
        tmp_path / "t.table.json"
    )
    assert cli("report", tmp_path, "--format=svg").status == 0
    page = (tmp_path / "report.html").read_text()
    assert all(f"<td>{text}</td>" in page for text in ("81.2 ± 0.5 (9)", "not run", "90.00"))
    assert "<script" not in page + (tmp_path / "figures/table.svg").read_text()


def test_the_figures_of_the_mistakes_show_the_right_numbers():
    probabilities = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8], [0.3, 0.7]])
    subjects, labels = np.array([*"1222"]), np.array([0, 0, 0, 1])
    given = Predictions(["a", "b"], ["p", "q", "in/r", "s"], subjects, labels, probabilities)
    shares = confusion_section(given).figure.axes[0].images[0].get_array()
    assert np.allclose(shares, [[1 / 3, 2 / 3], [0, 1]])
    bars = [
        [round(bar.get_width()) for bar in a.patches] for a in accuracy_section(given).figure.axes
    ]
    assert bars == [[33, 100], [33, 100]]
    assert mistakes_section(given).table[1:] == [
        ["r", "a", "20.0%", "b", "80.0%"],
        ["q", "a", "40.0%", "b", "60.0%"],
    ]


def test_a_report_on_200_classes_shows_the_worst_first():
    labels, probabilities = np.arange(200), np.eye(200)
    probabilities[150] = probabilities[7]
    classes = [f"c{label}" for label in labels]
    scored = Predictions(classes, [""] * 200, np.full(200, ""), labels, probabilities)

    table = precision_recall_section(scored).table
    assert [row[0] for row in table[1:4]] == ["mean", "c150", "c7"]
    for section in (confusion_section(scored), accuracy_section(scored)):
        names = [label.get_text() for label in section.figure.axes[0].get_yticklabels()]
        assert len(names) == 30 and "c150" in names[:2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("file_format", "content"), [("svg", "挥手"), ("pdf", "PDF"), ("png", "PNG")]
)
def test_a_character_that_no_font_has_brings_no_warning(file_format, content, caplog):
    classes = ["挥手", "हाथ \U000f0000"]
    scored = Predictions(classes, ["", ""], np.full(2, ""), np.arange(2), np.eye(2))
    with caplog.at_level("WARNING"):
        written = figure_bytes(confusion_section(scored).figure, file_format)
    assert content.encode() in written
    assert not caplog.records


def test_features_that_lie_on_a_circle_are_drawn_evenly_and_have_rank_2():
    angles = torch.arange(72) * 2 * torch.pi / 72
    features = (
        torch.stack([angles.cos(), angles.sin()], 1) @ torch.linalg.qr(torch.randn(9, 2))[0].T
    )
    drawn = np.sort(
        circles_section({"logits": features}).figure.axes[0].collections[0].get_offsets()[:, 0]
    )
    assert np.allclose(np.diff(drawn), 2 * np.pi / 72, atol=1e-4)
    assert "effective rank is 2.0" in spectrum_section(features).text


def test_the_marked_points_are_those_that_the_feature_responds_to():
    clips = torch.rand(1, 1, 50, 3) - 0.5
    clips[0, 0, 7] = torch.tensor([1.0, -1.0, 0.0])  # to the right of the rest, and above them
    preprocessor, shown = Model.load("msr").preprocessor, [NamedClip("name", clips)]
    section = response_section(lambda clips: Tokens(clips[..., :1]), preprocessor, shown)

    pixels = np.asarray(section.figure.axes[0].images[0].get_array())
    is_marked = (pixels == ImageColor.getrgb(MARK_COLOUR)).all(2)
    marked, drawn = np.argwhere(is_marked), np.argwhere((pixels < 255).any(2))
    top_right = drawn[:, 0].min(), drawn[:, 1].max()
    assert len(marked) and abs(marked - top_right).max() < 8


def test_a_heat_map_has_each_trial_in_its_place_and_groups_many_values():
    trials = [
        {"a": a, "b": b, "m": m} for a, b, m in (("12", "x", 1), ("4", "x", 2), ("4", "y", 3))
    ]
    assert draw_heat_map(trials, "ab", "m").axes[0].images[0].get_array().tolist() == [
        [2, 1],
        [3, None],
    ]
    trials = [{"a": str(n), "m": n} for n in range(18)]
    assert draw_heat_map(trials, "a", "m").axes[0].images[0].get_array().tolist() == [
        [*range(1, 18, 3)]
    ]


def test_a_folder_without_a_run_is_refused(cli, tmp_path):
    cli("report", tmp_path / "absent").refused("no such folder")
    cli("report", tmp_path).refused("holds no run")
    assert not [*tmp_path.rglob("report.html")]


def test_a_mistyped_flag_stops_the_report(cli, trained):
    cli("report", trained, "--data.rot=x").refused("--data.root")
    assert "damaged" not in cli("report", trained, "--data.frames=x").refused("--data.frames")


def test_a_damaged_run_gets_no_report(cli, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    Path(folder, "probabilities.csv").write_text("path\n")
    cli("report", folder).refused("damaged")
    assert not [*tmp_path.rglob("report.html")]
