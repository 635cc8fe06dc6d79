"""`motion-pde combine`, and the rows of a table that combine runs."""

import csv
import json
import math
import shutil

import numpy as np
import pytest
import yaml
from own import CLASSES, depth_of, joints_of, write_pngs, write_table
from runs import rows

from lightning_app.study.combination import take_of

pytestmark = pytest.mark.slow

SKELETON = ["-c", "skeleton-folder.yaml", "-c", "finetune.yaml", "--trainer.max_epochs=2"]
TAKES = [
    (f"{split}/{label}/take{subject}", action, subject)
    for label, action in CLASSES.items()
    for subject, split in enumerate(("train", "train", "test", "test", "test"), 1)
]


def write_skeletons(root):
    for take, *numbers in TAKES:
        write_table(root / f"{take}_skeleton.csv", joints_of(*numbers))
    return root


def fit(cli, folder, *flags):
    outcome = cli("fit", *flags, "--run_dir", folder)
    assert outcome.status == 0, outcome.err
    return folder


@pytest.fixture(scope="module")
def depth(cli, small_yaml, tmp_path_factory):
    home = tmp_path_factory.mktemp("depth")
    for take, *numbers in TAKES:
        write_pngs(home / "kinect" / take / "depth", depth_of(*numbers))
    configs = ["-c", "depth-folder.yaml", "-c", small_yaml]
    return fit(cli, home / "run", *configs, "--data.root", home / "kinect")


@pytest.fixture(scope="module")
def skeleton(cli, tmp_path_factory):
    """A run whose classes are in the other order."""
    home = tmp_path_factory.mktemp("skeleton")
    data = ["--data.root", write_skeletons(home / "joints"), "--data.dataset.classes=[right,Left]"]
    return fit(cli, home / "run", *SKELETON, *data)


def edited(run, folder, change):
    """Copy a run, and have `change` alter the list of the records in its `probabilities.csv`."""
    shutil.copytree(run, folder)
    records = change(rows(run / "probabilities.csv"))
    with (folder / "probabilities.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    return folder


def believing(beliefs):
    """Return a change that gives the true class of each take a probability, by the take's digit."""

    def change(records):
        for record in records:
            belief = beliefs[record["path"].rpartition("take")[2][0]]
            record |= dict.fromkeys(CLASSES, 1 - belief) | {record["label"]: belief}
        return records

    return change


def test_the_vote_is_the_geometric_mean_of_each_takes_probabilities(cli, depth, skeleton, tmp_path):
    of_depth, of_skeleton = {"3": 0.9, "4": 0.3, "5": 0.8}, {"3": 0.4, "4": 0.95, "5": 0.0}
    one = edited(depth, tmp_path / "one", believing(of_depth))
    other = edited(skeleton, tmp_path / "other", lambda old: believing(of_skeleton)(old)[::-1])
    result = cli("combine", one, other, "--run_dir", tmp_path / "both", "--json").json

    assert (result["correct"], result["recordings"], result["split"]) == (4, 6, "test")
    assert [run["correct"] for run in result["runs"]] == [4, 2]
    assert result["may_share_people"] and not result["unpaired"]
    assert result == json.loads((tmp_path / "both/result.json").read_text())

    for record in rows(tmp_path / "both/probabilities.csv"):
        digit = record["path"].removesuffix("/depth")[-1]
        p, q = of_depth[digit], of_skeleton[digit]
        expected = math.sqrt(p * q) / (math.sqrt(p * q) + math.sqrt((1 - p) * (1 - q)))
        assert float(record[record["label"]]) == pytest.approx(expected)


def test_a_report_shows_the_result_and_compares_it_with_a_run(cli, depth, skeleton, tmp_path):
    both = tmp_path / "both"
    for _ in range(2):  # the second replaces the first
        outcome = cli("combine", depth, skeleton, "--run_dir", both)
        assert "kinect and joints, test accuracy" in outcome.out
        assert f"{skeleton} alone" in outcome.out

    assert cli("report", both).status == 0
    page = (both / "report.html").read_text()
    assert all(text in page for text in (f"<td>{skeleton}</td>", "Confusion matrix", "geometric"))
    compared = cli("report", depth, both, "--out", tmp_path / "compared", "--json").json
    assert [run["run"] for run in compared["runs"]] == [str(depth), str(both)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("msr/depth/a01_s06_e01_sdepth.mat", "msr/skeleton.zip/a01_s06_e01_skeleton3D.txt"),
        ("a1_s2_t1_depth.mat", "a1_s2_t1_skeleton.mat"),
        ("S001C001P001R001A001", "S001C001P001R001A001.skeleton"),
        ("Anna/depth_take 1", "anna/take 1/joints.csv"),
        ("session_depth.npy:10-50", "session.csv:10-50"),
    ],
)
def test_the_files_of_one_take_pair(one, other):
    assert take_of(one) == take_of(other)
    assert take_of(one) != take_of(other.replace("1", "2"))


def test_a_take_that_one_sensor_missed_is_left_out_and_named(cli, depth, tmp_path):
    root = write_skeletons(tmp_path / "joints")
    (root / "test/Left/take3_skeleton.csv").unlink()
    write_table(root / "test/right/take4_skeleton.csv", np.zeros((16, 5, 3)))
    fewer = fit(cli, tmp_path / "run", *SKELETON, "--data.root", root)

    outcome = cli("combine", fewer, depth, "--run_dir", tmp_path / "both", "--json")
    assert outcome.json["recordings"] == 4 and len(outcome.json["unpaired"]) == 2
    assert "Left/take3/depth" in outcome.err and "right/take4/depth" in outcome.err


def test_a_recording_on_the_other_side_of_one_split_is_refused(cli, tmp_path):
    root, folders = write_skeletons(tmp_path / "joints"), []
    for first_tested in (3, 2):
        lines = ["path,label,split"]
        for take, action, subject in TAKES:
            is_tested = subject >= (first_tested if action == 1 else 3)
            lines.append(f"{take}_skeleton,{action},{'test' if is_tested else 'train'}")
        (root / "labels.csv").write_text("\n".join(lines))
        folders.append(fit(cli, tmp_path / f"from{first_tested}", *SKELETON, "--data.root", root))

    cli("combine", *folders).refused("the splits disagree", "right/take2", "has read")


def test_runs_that_disagree_are_refused_and_nothing_is_written(cli, depth, skeleton, tmp_path):
    def refused(name, change, *phrases, first=depth):
        other = edited(skeleton, tmp_path / name, lambda old: [change(record) for record in old])
        (other / "files.json").unlink()  # as in the folder of `test --run_dir`
        cli("combine", first, other, "--run_dir", tmp_path / "both").refused(*phrases)

    refused("classes", lambda record: record | {"up": 0}, "the classes disagree", "has up")
    refused("labels", lambda record: record | {"label": "right"}, "labels disagree", "Left/take3")
    refused("names", lambda record: record | {"path": record["path"] + "x.npy"}, "6 of the 6")
    refused("number", lambda record: record | {"right": "nan"}, "probabilities.csv", "no number")

    anna = edited(depth, tmp_path / "anna", lambda old: [r | {"subject": "anna"} for r in old])
    refused("ben", lambda r: r | {"subject": "ben"}, "splits disagree", "subjects ben", first=anna)

    for key, value, phrase in [("split", "val", "splits disagree"), ("stage", "pretrain", "only")]:
        other = shutil.copytree(skeleton, tmp_path / key)
        result = json.loads((other / "result.json").read_text())
        (other / "result.json").write_text(json.dumps(result | {key: value}))
        cli("combine", depth, other).refused(phrase, other)

    cli("combine", depth).refused("two runs")
    cli("combine", depth, depth / ".." / "run").refused("given twice")
    cli("combine", depth, tmp_path / "nothing").refused("nothing holds no finished run")
    assert not (tmp_path / "both").exists()


def test_a_runs_own_files_are_never_written_over(cli, depth, skeleton, tmp_path):
    third = shutil.copytree(skeleton, tmp_path / "third")
    cli("combine", depth, skeleton, "--run_dir", third).refused("--run_dir", "Choose another")
    cli("combine", depth, third, "--run_dir", third).refused("is one of the runs")
    assert (third / "result.json").read_bytes() == (skeleton / "result.json").read_bytes()


def test_a_tables_row_combines_the_runs_of_each_seed(cli, tmp_path):
    line = f"{' '.join(SKELETON)} --data.root {write_skeletons(tmp_path / 'joints')}"
    table = {
        "title": "T",
        "runs": {"short": f"{line} --data.frames 8", "long": line},
        "combined": {"both": ["short", "long"]},
        "rows": {"together": ["both"]},
    }
    file, out = tmp_path / "own.yaml", tmp_path / "out"
    file.write_text(yaml.safe_dump(table))
    assert cli("reproduce", file, "--seeds", 0, "--out", out).status == 0

    edited(out / "seed0/long", tmp_path / "long", believing({"3": 0.0, "4": 1.0, "5": 1.0}))
    shutil.copy(tmp_path / "long/probabilities.csv", out / "seed0/long")
    [cell] = cli("reproduce", file, "--seeds", 0, 1, "--out", out, "--collect", "--json").json
    assert (cell["final"], cell["recordings"], cell["seeds"]) == (66.6667, 6, 1)

    for change, phrase in [
        ({"combined": {"both": ["short", "absent"]}}, "no run is called absent"),
        ({"combined": {"both": ["short"]}}, "two or more"),
        ({"measures": ["parameters"]}, "does not measure parameters"),
    ]:
        file.write_text(yaml.safe_dump(table | change))
        cli("reproduce", file, "--collect", "--out", out).refused(phrase)
