"""`motion-pde view`, judged by the pixels and the texts of its animations."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import recordings
import rooms
from PIL import Image, ImageColor, ImageDraw, ImageSequence
from skeletons import person, write

from datamodules.demo import perform, perform_in_room
from lightning_app.report.drawing import MARK_COLOUR, PERSON_COLOURS

FIRST, SECOND = PERSON_COLOURS[:2]
NAMES = ["<b>right</b> $x_$", "left \U000f0000", "leg"]
PICTURE = slice(30, 390)  # the rows between the title and the labels


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Viewed:
    """What `view --json` has printed and drawn. `texts` are all that were written on it."""

    def __init__(self, outcome, texts):
        self.facts, self.err, self.texts = outcome.json, outcome.err, texts
        frames, self.seconds = [], 0
        with Image.open(self.facts["out"]) as gif:
            for frame in ImageSequence.Iterator(gif):
                frames.append(np.asarray(frame.convert("RGB"))[PICTURE])
                self.seconds += frame.info["duration"] / 1000
        self.frames = np.array(frames)

    def where(self, colour, frame=-1):
        """The rows and the columns of the pixels that have a colour."""
        return np.nonzero((self.frames[frame] == ImageColor.getrgb(colour)).all(2))

    def grey_share(self):
        pixels = self.frames[-1]
        return ((np.ptp(pixels, axis=2) == 0) & (pixels[..., 0] < 255)).mean()

    def says(self, words):
        return words in " ".join(self.texts)


@pytest.fixture
def view(cli, monkeypatch):
    texts, draw_text = [], ImageDraw.ImageDraw.text

    def spy(pen, place, text, *arguments):
        texts.append(text)
        draw_text(pen, place, text, *arguments)

    def run(*arguments):
        texts.clear()
        return Viewed(cli("view", *arguments, "--json"), texts.copy())

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", spy)
    return run


def saved(name, array):
    np.save(name, array)
    return name


def swing(action, subject=1, x=0.0, wait=0):
    """A limb comes forward and goes back within a second, with a wait before and after."""
    steps = np.pad((100 * np.sin(np.linspace(0, np.pi, 30))).astype(int), wait)
    return person(action, subject, 101, x)[steps]


def filmed(*arms, frames=8):
    """Depth maps of a room, with a person for each (x, degrees by which an arm rises)."""
    room = rooms.Room([rooms.furniture("cabinet", -1.7, 3.6)], width=160, noise=0.003)
    shares = np.linspace(0, 1, frames)
    figures = [room.trace([rooms.person(x, arm=10 + up * s) for x, up in arms]) for s in shares]
    return np.array([depth for depth, _ in room.film(figures)])


# Without a model


def test_a_skeleton_plays_upright_at_its_pace_and_needs_no_config(view):
    body = person(frames=12)
    body[:, 3, 1] += 1  # a head on a very long neck
    shown = view(write(Path("take.skeleton"), body), "--data.dataset.frame_rate=8")

    assert shown.facts == {"path": "take.skeleton", "out": "take-view.gif", "reason": None}
    assert len(shown.frames) == 12 and shown.seconds == pytest.approx(1.5)
    rows, columns = shown.where(FIRST)
    assert np.ptp(columns[rows < 100]) < 20 < np.ptp(columns[rows > 150])


def test_each_skeleton_keeps_a_colour_and_a_place_while_another_leaves(view):
    people = np.array([person(frames=6, x=1), person(2, frames=6, x=-1)])
    people[0, 4:] = np.nan
    shown = view(saved("two.npy", people))

    assert shown.where(FIRST, 0)[1].max() < shown.where(SECOND, 0)[1].min()  # a Kinect's x is left
    assert not len(shown.where(FIRST)[0])
    assert abs(shown.where(SECOND, 0)[0].max() - shown.where(SECOND)[0].max()) < 4
    assert shown.says("person 2")


def test_joints_without_names_get_bones_and_keypoints_of_a_picture_stand_upright(view):
    lollipop = np.array([(100, 50), (80, 30), (120, 30), (100, 10), (100, 200), (100, 350)])
    shown = view(saved("flat.npy", lollipop + np.arange(5.0)[:, None, None]))
    rows, columns = shown.where(FIRST)
    assert len(set(rows)) > 0.95 * np.ptp(rows)
    assert np.ptp(columns[rows > 150]) < 12 < np.ptp(columns[rows < 100])


def test_a_room_is_grey_and_each_person_has_a_colour(view):
    shown = view(saved("room.npy", filmed((-0.8, 120), (0.8, 120))))
    assert shown.grey_share() > 0.5 and shown.facts["reason"] is None
    assert shown.where(FIRST)[1].max() < 240 < shown.where(SECOND)[1].min()


@pytest.mark.parametrize("suffix", [".bin", ".npz"])
def test_a_benchmarks_file_is_known_by_its_name(view, suffix):
    depth = recordings.moving_block(action=3, frames=6)
    shown = view(recordings.write(Path(f"a03_s01_e01_sdepth{suffix}"), depth))
    assert "MSR Action3D" in shown.err and shown.seconds == pytest.approx(6 / 15)
    tops = [np.nonzero(frame < 255)[0].min() for frame in shown.frames]
    assert tops == sorted(set(tops), reverse=True)  # the block goes up


def test_small_clouds_must_be_told_from_a_skeleton(cli, view):
    clouds = np.random.default_rng(0).normal((0, 0, 3), 0.3, (6, 40, 3))
    cli("view", saved("radar.npy", clouds)).refused("radar.npy", "--config points-folder.yaml")
    assert len(view("radar.npy", "--config=points-folder.yaml").frames) == 6
    assert len(view("radar.npy", "--data.dataset.whole_scene=true").where(FIRST)[0])


def test_a_recording_in_a_zip_is_named_by_its_path(cli, view):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name in ("a.npy", "b.npy"):
            archive.write(saved(name, person(frames=4)), f"in/{name}")
    cli("view", "all.zip").refused("holds 2 recordings", "all.zip/in/a.npy")
    assert view("all.zip/in/b.npy").facts["out"] == "b-view.gif"


def test_a_long_recording_is_shown_from_any_second_at_its_pace(cli, view):
    saved("long.npy", np.tile(person(frames=4), (5000, 1, 1)))
    shown = view("long.npy", "--data.dataset.frame_rate=0.5", "--start=600")
    assert shown.seconds == pytest.approx(30) and shown.says("600.0 s")
    assert shown.says("Seconds 600 to 630 of 40,000") and "--start" in shown.err
    cli("view", "long.npy", "--start=700").refused("long.npy", "only 666.7 seconds")


def test_a_fast_recording_skips_frames_and_keeps_its_pace(view):
    shown = view(saved("fast.npy", person(frames=200)), "--data.dataset.frame_rate=400")
    assert len(shown.frames) <= 20 and shown.seconds == pytest.approx(0.5)


# What would be refused


def test_an_empty_room_is_shown_with_the_reason(view):
    shown = view(saved("empty.npy", filmed(frames=4)))
    assert shown.grey_share() > 0.5 and not len(shown.where(FIRST)[0])
    assert shown.says(shown.facts["reason"][:20]) and shown.facts["reason"] in shown.err


def test_depth_in_the_wrong_unit_is_shown_with_the_flag_that_mends_it(view):
    shown = view(saved("metres.npy", filmed((0, 120), frames=2) / 1000))
    assert shown.grey_share() > 0.5 and shown.says("--data.dataset.unit 1")


def test_the_frames_before_a_damaged_one_are_shown(view):
    Path("take").mkdir()
    for index, depth in enumerate(recordings.moving_block(frames=4)):
        Image.fromarray(depth).save(f"take/{index}.png")
    Path("take/3.png").write_bytes(b"cut")
    shown = view("take")
    assert len(shown.frames) == 3 and "3.png" in shown.facts["reason"]


def test_a_skeleton_that_is_never_seen_still_gets_its_picture(view):
    assert "body" in view(write(Path("zero.mat"), 0 * person(frames=3))).facts["reason"]


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["absent.npy"], "absent.npy: no such file"),
        (["0.png"], "single frame"),
        (["notes.txt"], "notes.txt: "),
        (["take.npy", "--out=take.npy"], "must end in .gif"),
        (["take.npy", "--out=link.gif"], "must not be the recording"),
        (["take.npy", "--start=-1"], "--start"),
        (["take.npy", "--data.frames=8"], "--data.frames"),
        (["take.npy", "--data.dataset.unti=1"], "--data.dataset.unit"),
        (["take.skeleton", "--ckpt_path=msr"], "skeletons"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, arguments, phrase):
    Image.fromarray(recordings.moving_block(frames=1)[0]).save("0.png")
    Path("notes.txt").write_text("no recording")
    Path("link.gif").symlink_to(saved("take.npy", person(frames=3)))
    write(Path("take.skeleton"), person(frames=3))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    cli("view", *arguments).refused(phrase)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


# With a model


def trained_on(cli, root, stage, table, epochs):
    (root / "labels.csv").write_text("\n".join(table), encoding="utf-8")
    flags = ["--data.root", root, "--run_dir", root / "run", f"--trainer.max_epochs={epochs}"]
    flags += ["--model.backbone_args.width=16", "--data.frames=16", "--model.lr=0.05"]
    outcome = cli(
        "fit", "--trainer.precision=32-true", "-c", "skeleton-folder.yaml", "-c", stage, *flags
    )
    assert outcome.status == 0, outcome.err
    return f"--ckpt_path={root / 'run/last.ckpt'}"


@pytest.fixture(scope="module")
def classifier(cli, tmp_path_factory):
    root, table = tmp_path_factory.mktemp("swings"), ["path,label,subject"]
    for subject in range(1, 6):
        for action, name in enumerate(NAMES, 1):
            write(root / f"{action}-{subject}.skeleton", swing(action, subject))
            table.append(f"{action}-{subject}.skeleton,{name},{subject}")
    return trained_on(cli, root, "finetune.yaml", table, epochs=30)


@pytest.fixture(scope="module")
def detector(cli, tmp_path_factory):
    root, table = tmp_path_factory.mktemp("sessions"), ["path,label,subject,start,end"]
    for subject in range(1, 4):
        np.save(root / f"{subject}.npy", np.concatenate([swing(n, subject, 0, 20) for n in (1, 3)]))
        table += [f"{subject}.npy,arm,{subject},20,50", f"{subject}.npy,leg,{subject},90,120"]
    return trained_on(cli, root, "detect.yaml", table, epochs=60)


def test_a_clip_gets_the_label_of_predict_and_marks_on_the_limb(cli, view, classifier):
    take = write(Path("take.skeleton"), swing(3, subject=9))
    answer, shown = cli("predict", classifier, take, "--json").json, view(take, classifier)
    assert f"leg ({answer['probability']:.0%})" in shown.texts
    assert shown.where(MARK_COLOUR)[0].min() > 200


def test_each_person_has_a_label_and_marks_of_their_own(view, classifier):
    still = person(frames=101, x=2)[:1].repeat(30, 0)
    take = write(Path("three.skeleton"), still, swing(1, x=0), swing(2, x=-2))
    shown = view(take, classifier)

    assert shown.says(f"person 2: {NAMES[0]} (") and shown.says("person 3: left \\U000f0000 (")
    assert not any("%" in text for text in shown.texts if text.startswith("person 1"))
    rows, columns = shown.where(MARK_COLOUR)
    assert shown.where(FIRST)[1].max() < columns.min() < 300 < columns.max() and rows.max() < 250


@pytest.mark.parametrize("model", ["classifier", "detector"])
def test_a_session_has_each_label_in_its_time(view, request, model):
    session = np.concatenate([swing(action, 9, wait=25) for action in (1, 3)])
    shown = view(saved("session.npy", session), request.getfixturevalue(model))

    labels = [text.partition(" (")[0] for text in shown.texts if "%" in text]
    assert list(dict.fromkeys(labels)) in ([NAMES[0], "leg"], ["arm", "leg"])
    on_arm, on_leg = (np.median(shown.where(MARK_COLOUR, frame)[0]) for frame in (40, 120))
    assert on_arm + 20 < on_leg, (on_arm, on_leg)  # most marks lie lower while the leg moves
    assert not len(shown.where(MARK_COLOUR, 2)[0]) and not len(shown.where(MARK_COLOUR)[0])


def test_a_skeleton_of_other_joints_than_the_models_is_still_shown(view, classifier):
    shown = view(saved("few.npy", person(frames=4)[:, :12]), classifier)
    assert "12 joints" in shown.facts["reason"] and len(shown.where(FIRST)[0])


def test_a_label_in_a_room_goes_to_the_colour_of_whoever_acts(view, monkeypatch):
    monkeypatch.setattr("lightning_app.report.viewing.MAX_LENGTH_RATIO", 0)  # so it counts as long
    # Mirrored, the figure that moves first is the second from the left.
    depth = np.pad(perform_in_room()[:60:2, :, ::-1], ((20, 80), (0, 0), (0, 0)), "edge")
    shown = view(saved("room.npy", depth), "--ckpt_path=msr")

    labelled = [text[:8] for text in shown.texts if "%" in text]
    assert list(dict.fromkeys(labelled)) == ["person 2", "person 1"]
    assert shown.where(FIRST)[1].max() < shown.where(SECOND)[1].min()


def test_the_marked_points_lie_on_the_arm_that_moves(cli, view):
    take = recordings.write(Path("take.bin"), perform(1, 1, 1))
    answer, shown = (
        cli("predict", "--ckpt_path=msr", take, "--json").json,
        view(take, "--ckpt_path=msr"),
    )
    assert f"{answer['label']} ({answer['probability']:.0%})" in shown.texts

    middle = len(shown.frames) // 2
    assert np.median(shown.where(MARK_COLOUR, middle)[1]) > np.quantile(
        shown.where(FIRST, middle)[1], 0.8
    )
