"""The manual's two walks, followed word for word, and its links and remaining examples."""

import csv
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import guides
import pytest
from own import write_own
from runs import rows

from datamodules import demo, plugins
from lightning_app import InputError, Model

ROOT = guides.DOCS.parent
PAGES = [*ROOT.glob("*.md"), *guides.DOCS.glob("*.md"), ROOT / "lightning_app/models/msr.md"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(cli, page, training_flags=()):
    """Run each command of a page. Yield what each block printed, and what the page shows for it."""
    blocks = r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    for lines, shown in re.findall(blocks, (guides.DOCS / page).read_text(), re.DOTALL):
        printed = ""
        for program, *arguments in map(shlex.split, lines.splitlines()):
            if program == "python":
                assert arguments[:2] == ["-m", "datamodules.demo"]
                demo.main(arguments[2:])
            elif program == "cp":
                shutil.copy(*arguments)
            else:
                assert program == "motion-pde"
                outcome = cli(*arguments, *(training_flags if arguments[0] == "fit" else ()))
                assert outcome.status == 0, outcome.err
                printed += outcome.err + outcome.out
        yield printed, shown


def without_numbers(text):
    return re.sub(r"[\d.]*\d", "0", text)


@pytest.mark.slow
def test_the_first_run(cli, small_yaml, monkeypatch):
    """The model is too small to be right, so only the beginning of each line is compared."""
    monkeypatch.setattr(demo, "TRIALS", 1)
    for printed, shown in follow(cli, "first-run.md", ["--config", small_yaml]):
        for line in shown.splitlines():
            assert without_numbers(line.partition(":")[0]) in without_numbers(printed)
    assert Path("runs/demo/report.html").exists() and Path("room.gif").exists()


def accept_the_guesses(path):
    """Edit a review's table as the page's reader does."""
    table = rows(path)
    wrong = [row for row in table if row["to_do"] == "check the label"]
    assert [(row["path"], row["model_guess"]) for row in wrong] == [("ben-06.json", "squat")]

    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        for row in table:
            writer.writerow(row | {"label": row["model_guess"]} if row["to_do"] else row)


@pytest.mark.slow
def test_the_real_job(cli, capsys):
    pytest.importorskip("onnxruntime")
    for printed, shown in follow(cli, "real-job.md", ["--trainer.max_epochs=30"]):
        for line in shown.splitlines():
            # Only some unknown actions are noticed, and this schedule is a quarter of the page's.
            expected = line.partition("unknown action")[0]
            assert without_numbers(expected) in without_numbers(printed)
        if "review.csv" in printed:
            accept_the_guesses(Path("runs/first/review.csv"))

    guides.write_files("real-job.md", Path())
    capsys.readouterr()
    runpy.run_path("deploy.py")
    assert capsys.readouterr().out == "squat\n"


def test_generated_poses_never_replace_a_users_labels(capsys):
    Path("gym/recordings").mkdir(parents=True)
    Path("gym/recordings/labels.csv").write_text("mine")
    with pytest.raises(SystemExit, match="1"):
        demo.main(["--poses", "gym"])
    assert "gym is not empty" in capsys.readouterr().err
    assert Path("gym/recordings/labels.csv").read_text() == "mine"


def test_a_table_of_ones_own_hands_its_weights_on(cli, small):
    guides.write_files("experiments.md", Path())
    runs = cli("reproduce", "mine.yaml", *small, "--seeds", 0, "--dry_run", "--json").json
    weights = {run["name"]: run["config"]["model"]["weights"] for run in runs}
    assert weights["finetune"].endswith("pretrain/last.ckpt") and weights["scratch"] is None


@pytest.mark.slow
def test_own_recordings_from_python_with_a_backbone_that_a_notebook_defined(cli, monkeypatch):
    root = write_own(Path("recordings"), "skeleton")
    guides.write_files("python.md", Path())
    guides.write_files("extending.md", Path())
    definition = Path("my_net.py").rename("__main__.py")
    slices = runpy.run_path(definition, run_name="__main__")["Slices"]

    script = Path("own.py").read_text().replace("max_epochs=30", "max_epochs=1")
    script = script.replace("Classifier()", "Classifier(backbone=Slices, backbone_args=ONE_PLACE)")
    exec(script, names := {"Slices": slices, "ONE_PLACE": {"places": 1}})
    names["trainer"].save_checkpoint("mine.ckpt")

    plugins.forget()
    with pytest.raises(InputError, match=r"__main__\.Slices needs --import"):
        Model.load("mine.ckpt")
    assert cli("predict", "--ckpt_path=mine.ckpt", "--import", definition, root).status == 0

    plugins.forget()
    monkeypatch.setattr(sys.modules["__main__"], "Slices", slices, raising=False)
    assert Model.load("mine.ckpt", imports="__main__").classes == names["data"].classes


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken


def test_the_pages_that_messages_and_configs_name_exist():
    files = [
        file
        for package in ("datamodules", "lightning_app")
        for file in (ROOT / package).rglob("*")
        if file.suffix in (".py", ".yaml")
    ]
    named = {name for file in files for name in re.findall(r"docs/(\S+\.md)", file.read_text())}
    assert named and named <= {page.name for page in guides.DOCS.glob("*.md")}
