"""`motion-pde review`: what it finds, and its table as the next `labels.csv`."""

import csv
import html
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from own import joints_of, write_own
from runs import rows

from datamodules import SkeletonDataModule
from lightning_app import Model
from lightning_app.review import doubts
from lightning_app.review.suggestions import choose, uncertainty

RIGHT, LEFT = "=right <b>", "-left"  # a page and a spreadsheet must keep both as text
FIT = ["fit", "-c", "skeleton-folder.yaml", "-c", "finetune.yaml", "--data.frames=8"]
FLIPPED, FLIPPED_IN_TEST = "a1-s2-t1.npy", "a1-s5-t1.npy"


def write_labels(root, records):
    with (root / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)


def write_root(root):
    """Subjects 1 to 4 train, and 5 is tested. No third trial has a label, and two are flipped."""
    root.mkdir()
    records = []
    for action, subject, trial in np.ndindex(2, 5, 3):
        name = f"a{action + 1}-s{subject + 1}-t{trial + 1}.npy"
        np.save(root / name, joints_of(action + 1, subject + 1, trial + 1))
        is_left = bool(action) != (name in (FLIPPED, FLIPPED_IN_TEST))
        label = "" if trial == 2 else (LEFT if is_left else RIGHT)
        split = "test" if subject == 4 else "train"
        records.append({"path": name, "label": label, "subject": subject + 1, "split": split})
    write_labels(root, records)
    return root


def fit(cli, root, folder, *flags, steps=2):
    outcome = cli(
        *FIT, "--data.root", root, "--run_dir", folder, "--trainer.max_steps", steps, *flags
    )
    assert outcome.status == 0, outcome.err
    return folder


def listing(root):
    """The label, the subject and the side that training would take for each recording."""
    data = SkeletonDataModule(root=str(root))
    names = [*data.classes, ""]
    return {
        str(Path(each.path).relative_to(root)): (names[each.label], each.subject, each.split)
        for each in data.catalogue.recordings
    }


def names(paths):
    return [Path(path).name for path in paths]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_root(tmp_path_factory.mktemp("review") / "recordings")


@pytest.fixture(scope="module")
def reviewed(cli, root):
    """A run's folder, and the answer of its review."""
    run = fit(cli, root, root.parent / "run", steps=20)
    return run, cli("review", run, "--count=3", "--json").json


@pytest.fixture
def quick(cli, root, tmp_path):
    """A run of two steps, on a root of its own."""
    return fit(cli, shutil.copytree(root, tmp_path / "recordings"), tmp_path / "run")


@pytest.mark.slow
def test_it_finds_the_flipped_training_label_and_leaves_the_test_split_alone(reviewed):
    run, answer = reviewed
    assert names(answer["look_wrong"]) == [FLIPPED]
    assert (answer["checked"], answer["unlabelled"]) == (16, 8)
    assert len(set(answer["label_next"])) == 3
    assert all(re.search("s[1-4]-t3", path) for path in answer["label_next"])

    table = rows(run / "review.csv")
    assert [row["path"] for row in table[:4]] == [FLIPPED, *names(answer["label_next"])]
    assert [row["to_do"] for row in table[:5]] == ["check the label", *["label this next"] * 3, ""]
    assert (table[0]["label"], table[0]["model_guess"]) == (f"'{LEFT}", f"'{RIGHT}")

    guessed = {row["path"]: row["model_guess"][1:] for row in table[1:] if row["model_guess"]}
    assert guessed == {
        f"a{action}-s{subject}-t3.npy": label
        for action, label in ((1, RIGHT), (2, LEFT))
        for subject in range(1, 5)
    }


@pytest.mark.slow
def test_a_recording_has_the_label_of_predict_and_the_feature_of_embed(root, reviewed):
    model = Model.load(reviewed[0] / "last.ckpt")
    selection = SkeletonDataModule(root=str(root), frames=8).select()
    recording = selection.unlabelled()[0]
    opinion, feature = doubts.opinion_and_feature(model.network, selection, recording)

    assert model.classes[opinion.guess] == model.predict(root / Path(recording.path).name).guess
    np.testing.assert_allclose(feature, model.embed(root / Path(recording.path).name), atol=1e-5)


@pytest.mark.slow
def test_the_page_shows_each_listed_recording_with_its_row(reviewed):
    run, answer = reviewed
    page = (run / "review.html").read_text()
    captions = re.findall("<figcaption>(.*?)</figcaption>", page, re.DOTALL)
    listed = names([*answer["look_wrong"], *answer["label_next"]])

    firsts = [caption.splitlines()[0] for caption in captions]
    assert firsts == [f"row {number}: {name}" for number, name in enumerate(listed, 2)]
    assert f"model's guess: {RIGHT}" in html.unescape(captions[0])
    assert page.count("data:image/gif") == 4 and "<b>" not in page


@pytest.mark.slow
def test_the_table_gives_the_users_labels_and_never_a_guess(reviewed, root, tmp_path):
    run, answer = reviewed
    copy = shutil.copytree(root, tmp_path / "recordings")
    shutil.copy(run / "review.csv", copy / "labels.csv")
    assert listing(copy) == listing(root)

    table = rows(run / "review.csv")
    for row in table[:2]:
        row["label"] = row["model_guess"]
    write_labels(copy, table)
    changed = dict(listing(copy).items() - listing(root).items())
    assert changed.keys() == {FLIPPED, *names(answer["label_next"][:1])}
    assert changed[FLIPPED] == (RIGHT, "2", "train")


@pytest.mark.slow
def test_no_network_judges_a_label_that_it_has_learned_or_learns_from_a_scored_subject(
    cli, root, tmp_path, monkeypatch
):
    run = fit(cli, root, tmp_path / "run", "--data.val_subjects=[4]")
    train, judge, folds = doubts._trained_on, doubts.Opinion.of, {}

    def trained_on(catalogue, *arguments):
        network = train(catalogue, *arguments)
        folds[network] = set(names(each.path for each in catalogue.recordings)), set()
        return network

    def opinion_of(network, selection, recording):
        if network in folds:
            folds[network][1].add(Path(recording.path).name)
        return judge(network, selection, recording)

    monkeypatch.setattr(doubts, "_trained_on", trained_on)
    monkeypatch.setattr(doubts.Opinion, "of", opinion_of)
    answer = cli("review", run, "--json").json

    labelled = {path.name for path in root.glob("*s[123]-t[12].npy")}
    assert len(folds) == 3 and set().union(*(judged for _, judged in folds.values())) == labelled
    assert all(learned == labelled - judged for learned, judged in folds.values())
    assert set(names(answer["label_next"])) == {path.name for path in root.glob("*s[123]-t3.npy")}
    assert {row["split"] for row in rows(run / "review.csv") if row["subject"] == "4"} == {"train"}


@pytest.mark.slow
def test_an_edited_table_is_kept_and_the_run_is_untouched(cli, quick):
    before = {path: path.read_bytes() for path in quick.iterdir()}
    for _ in range(2):  # the same review again needs no new name
        assert cli("review", quick, "--count=1", "--json").json["table"] == f"{quick}/review.csv"

    edited = (quick / "review.csv").read_bytes().replace(b"t3.npy,,", b"t3.npy,mine,", 1)
    (quick / "review.csv").write_bytes(edited)
    outcome = cli("review", quick, "--count=1")
    assert "review-2.html" in outcome.out and "Keeping" in outcome.err
    assert (quick / "review.csv").read_bytes() == edited != (quick / "review-2.csv").read_bytes()

    new = {path.name for path in quick.iterdir() if before.get(path) != path.read_bytes()}
    assert new == {"review.csv", "review.html", "review-2.csv", "review-2.html"}


@pytest.mark.slow
def test_new_labels_move_no_recording_across_a_random_split(cli, tmp_path):
    root = tmp_path / "recordings"
    for folder, action, count in (("right", 1, 3), ("left", 2, 3), ("unlabelled", 1, 12)):
        (root / folder).mkdir(parents=True)
        for take in range(count):
            np.save(root / folder / f"{take}.npy", joints_of(action, len(folder), take))
    run = fit(cli, root, tmp_path / "run")
    sides = {name: side for name, (_, _, side) in listing(root).items()}

    outcome = cli("review", run, "--count=1", "--json")
    assert outcome.json["checked"] == 0 and "cannot be checked: 4 of the 4" in outcome.err
    write_labels(
        root, [row | {"label": row["label"] or "right"} for row in rows(run / "review.csv")]
    )
    assert {name: side for name, (_, _, side) in listing(root).items()} == sides


@pytest.mark.slow
def test_spans_in_seconds_keep_their_frames(cli, tmp_path):
    root, records = tmp_path / "recordings", []
    root.mkdir()
    for subject, split in ((1, "train"), (2, "test")):
        takes = [joints_of(action, subject, frames=30) for action in (1, 2, 3)]
        np.save(root / f"{subject}.npy", np.concatenate(takes))
        for start, label in enumerate(("right", "left", "")):
            span = {"start (s)": start, "end (s)": start + 1}
            records.append({"path": f"{subject}.npy", "label": label, "split": split} | span)
    write_labels(root, records)
    run, before = fit(cli, root, tmp_path / "run"), listing(root)

    assert names(cli("review", run, "--json").json["label_next"]) == ["1.npy:60-90"]
    shutil.copy(run / "review.csv", root / "labels.csv")
    assert listing(root) == before and len(before) == 6


@pytest.mark.slow
def test_withheld_labels_are_asked_for_and_not_lost(cli, root, tmp_path):
    run = fit(cli, root, tmp_path / "run", "--data.labels_per_class=1", "--seed_everything=3")
    assert cli("review", run, "--count=1", "--json").json["unlabelled"] == 22

    table = [row for row in rows(run / "review.csv") if row["split"] == "train"]
    assert sum(bool(row["label"]) for row in table) == 2
    given = {row["path"]: (row["label"] or row["withheld_label"])[1:] for row in table}
    assert given.items() <= {row["path"]: row["label"] for row in rows(root / "labels.csv")}.items()


@pytest.mark.slow
def test_a_benchmarks_depth_is_reviewed_with_its_classes_names(cli, trained, tmp_path):
    answer = cli("review", trained, "--out", tmp_path / "new", "--json").json
    assert (answer["checked"], answer["label_next"]) == (9, [])
    table = {row["path"]: row for row in rows(tmp_path / "new/review.csv")}
    row = table["a03_s06_e01_sdepth.mat"]
    assert (len(table), row["label"], row["split"], row["model_guess"]) == (
        15,
        "hammer",
        "test",
        "",
    )


@pytest.mark.slow
def test_starting_weights_that_know_the_labels_or_are_gone_are_named(cli, quick, tmp_path):
    start = shutil.copy(quick / "last.ckpt", tmp_path / "start.ckpt")
    run = fit(cli, tmp_path / "recordings", tmp_path / "again", "--model.weights", start)
    assert "already learned 16 of these labels" in cli("review", run, "--count=1").err

    start.unlink()
    cli("review", run).refused("start.ckpt is gone", "--model.weights")
    outcome = cli("review", run, "--count=1", "--model.weights=null")
    assert outcome.status == 0 and "already learned" not in outcome.err


@pytest.mark.slow
def test_what_cannot_be_reviewed_is_refused(cli, reviewed, tmp_path):
    run, _ = reviewed
    cli("review", tmp_path).refused(tmp_path, "not the folder of a finished run")
    cli("review", run, "--model.lr=1").refused("--model.lr is not a flag")
    cli("review", run, "--out", run / "last.ckpt").refused("--out")
    cli("review", run, "--data.root", tmp_path / "gone").refused("gone does not exist")

    data = ["--data.root", write_own(tmp_path / "own", "skeleton"), "--trainer.max_epochs=0"]
    assert (
        cli("fit", "-c", "skeleton-folder.yaml", *data, "--run_dir", tmp_path / "pre").status == 0
    )
    cli("review", tmp_path / "pre").refused("only pretrained")


def test_a_group_that_no_label_reaches_or_that_two_classes_share_is_uncertain():
    rng, groups = np.random.default_rng(0), np.arange(4).repeat(12)
    features = np.eye(8)[groups] + rng.normal(0, 0.02, (48, 8))
    labelled, labels = np.eye(8)[[0, 1, 2, 2]], np.array([0, 1, 2, 3])

    by_group = uncertainty(features, labelled, labels).reshape(4, 12)
    assert by_group[:2].max() < 0.1 and by_group[2:].min() > 0.9


def test_suggestions_come_from_each_uncertain_group_that_has_no_label():
    groups = np.repeat(np.arange(5), 6)
    features = np.eye(5)[groups] + np.random.default_rng(0).normal(0, 0.01, (30, 5))
    # Group 0 alone would fill the list by its margins. Group 3 has a label, and 4 is certain.
    uncertainties = np.array([0.99, 0.6, 0.5, 0.9, 0.01])[groups]

    chosen = choose(features, uncertainties, labelled=np.eye(5)[[3]], count=3)
    assert groups[chosen].tolist() == [0, 1, 2]
    assert sorted(choose(features, uncertainties, np.eye(5)[[3]], count=99)) == list(range(30))
