"""Which setting wins, and which is refused because no run would read it."""

import shutil
from pathlib import Path

import pytest
import yaml
from configs import config_of
from own import write_own

from datamodules import PointCloudDataModule, SkeletonDataModule
from datamodules.validation import to_plain
from lightning_app.bundled import CONFIGS

pytestmark = pytest.mark.slow

SHIPPED = [path.name for path in CONFIGS.files]
FOR_SKELETONS = ("pku-part2.yaml", "temporal-conv.yaml")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy_of(name):
    return shutil.copy(CONFIGS.find(name), "mine.yaml")


def written(text, name="mine.yaml"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_config_means_the_same_under_any_name(name):
    under = []
    if name in FOR_SKELETONS:
        under = ["pku-skeleton.yaml"]
    elif "dataset" not in CONFIGS.find(name).read_text():
        under = ["msr.yaml"]
    assert config_of(*under, copy_of(name)) == config_of(*under, name)


@pytest.mark.parametrize(
    "names", [["depth-folder.yaml", "pstnet.yaml"], ["msr.yaml", "paper.yaml"]]
)
def test_a_printed_config_gives_itself(names):
    printed = config_of(*names)
    assert config_of(written(yaml.safe_dump(printed))) == printed


def test_later_files_win_and_flags_win_wherever_they_stand(cli):
    first = written("model: {lr: 0.1, warmup: 0.5}", "first.yaml")
    second = written("model: {lr: 1e-4, mask_ratio: 0.5}")
    words = ["--model.mask_ratio=0.25", "-c", "msr.yaml", "-c", first, "-c", second]
    model = yaml.safe_load(cli("fit", *words, "--print_config").out)["model"]
    assert (model["lr"], model["warmup"], model["mask_ratio"]) == (1e-4, 0.5, 0.25)


@pytest.mark.parametrize("name", ["depth-folder.yaml", "utd-skeleton.yaml", "ntu60.yaml"])
def test_a_setting_that_is_added_to_a_copy_wins_in_every_stage(name):
    mine = written(CONFIGS.find(name).read_text() + "trainer: {max_epochs: 3}\n")
    for stage in ([], ["pretrain.yaml"], ["probe.yaml"]):
        assert config_of(mine, *stage)["trainer"]["max_epochs"] == 3


def test_an_edit_within_a_copys_defaults_takes_effect_or_is_named(cli):
    def edited(old, new):
        text = CONFIGS.find("depth-folder.yaml").read_text()
        assert old in text
        return written(text.replace(old, new))

    assert config_of(edited("max_epochs: 50", "max_epochs: 3"))["trainer"]["max_epochs"] == 3
    model = config_of(edited("[32, 16, 8]", "[8, 8, 8]"))["model"]
    assert (model["encoder"]["neighbours"], model["weights"]) == ([8, 8, 8], None)
    said = cli("fit", "-c", edited("points: 512", "points: 99"), "--print_config").err
    assert "mine.yaml: data.points gives way to the starting weights, which have 512" in said


@pytest.mark.parametrize(
    "words",
    [
        "-c pst-transformer-small.yaml --model.backbone null",
        "-c paper.yaml --model.pde_weight 0",
        "-c mine.yaml --model.loss_term null",
    ],
)
def test_a_flag_may_turn_off_what_a_file_has_set_up(cli, words):
    written("model: {loss_term: my.Term, loss_term_weight: 2}")
    outcome = cli("fit", "-c", "msr.yaml", *words.split(), "--print_config")
    assert outcome.status == 0 and "has no effect" in outcome.err


def test_a_callback_is_stored_with_the_arguments_that_it_was_given():
    flags = ["--trainer.callbacks=EarlyStopping", "--trainer.callbacks.monitor=train/loss"]
    [callback] = config_of("msr.yaml", flags=flags)["trainer"]["callbacks"]
    assert callback["init_args"] == {"monitor": "train/loss"}


def test_a_setting_that_gives_way_to_its_own_files_stage_is_named(cli):
    mine = written("trainer: {max_epochs: 3}\nstages.probe.trainer.max_epochs: 7")
    outcome = cli("fit", "-c", "msr.yaml", "-c", mine, "-c", "probe.yaml", "--print_config")
    assert yaml.safe_load(outcome.out)["trainer"]["max_epochs"] == 7
    assert "mine.yaml: trainer.max_epochs gives way to that file's stages.probe" in outcome.err


def start_of(*names, flags=()):
    config = config_of(*names, flags=flags)
    return config["model"]["weights"], config["data"]["frame_stride"], config["data"]["resample_to"]


@pytest.mark.parametrize("stage", ["pretrain", "finetune", "probe", "detect"])
def test_on_a_users_depth_every_stage_starts_from_the_shipped_model(stage):
    assert start_of(copy_of("depth-folder.yaml"), f"{stage}.yaml") == ("msr", 2, 15)


def test_a_chain_on_a_users_depth_starts_from_the_shipped_model_and_keeps_its_clips(cli):
    write_own(Path("own"), "depth")
    flags = ["--data.root=own", "--data.frames=2", "--data.points=64", "--trainer.max_epochs=0"]
    outcome = cli("chain", "pretrain", "finetune", "-c", "depth-folder", *flags, "--run_dir=run")
    assert outcome.status == 0, outcome.err

    first, second = (
        yaml.safe_load(p.read_text()) for p in sorted(Path("run").glob("*/config.yaml"))
    )
    assert first["model"]["weights"] == "msr" and second["model"]["temporal_head"] == 256
    assert (second["data"]["frame_stride"], second["data"]["resample_to"]) == (2, 15)


def test_default_weights_give_way_to_another_network_and_to_other_clips(cli):
    write_own(Path("recordings"), "depth")
    root = "--data.root=recordings"
    for other in ("pstnet.yaml", "five-layer.yaml"):
        assert start_of("depth-folder.yaml", other, flags=[root]) == (None, 4, 30)
    assert start_of("depth-folder.yaml", flags=[root, "--model.weights=null"]) == (None, 4, 30)
    assert start_of("depth-folder.yaml", flags=[root, "--data.frame_stride=25"]) == ("msr", 25, 30)

    said = cli("fit", "-c", "depth-folder.yaml", "-c", "pstnet.yaml", root, "--print_config").err
    assert "Not starting from the weights msr: pstnet.yaml: model.backbone" in said


def test_weights_bring_their_clips():
    flags = ["--model.weights=msr", "--data.points=99"]
    data = config_of("msr.yaml", "finetune.yaml", flags=flags)["data"]
    assert (data["frames"], data["frame_stride"], data["points"]) == (16, 2, 99)


def test_weights_that_do_not_exist_are_refused_before_anything_is_printed(cli):
    outcome = cli("fit", "-c", "msr.yaml", "--model.weights=absent.ckpt", "--print_config")
    outcome.refused("absent.ckpt: no such checkpoint")


@pytest.mark.parametrize(
    "flags",
    [
        ["--model.encoder.depth=6", "--model.lr=1e-5"],
        ["--model.encoder.depth=6", "--model.lr=1e-5", "--model.weights=null"],
        ["--model={'encoder': {'depth': 6}, 'lr': 1e-05, 'weights': None}"],  # from `wandb agent`
    ],
)
def test_shaping_the_transformer_chooses_it(flags):
    model = config_of(copy_of("utd-skeleton.yaml"), flags=flags)["model"]
    assert (model["backbone"], model["lr"]) == (None, 1e-5)
    assert (model["encoder"]["depth"], model["encoder"]["width"]) == (6, 64)


def test_a_backbone_that_loses_takes_its_arguments_along():
    assert config_of("msr.yaml", "pst-transformer-small.yaml")["model"]["backbone_args"]
    replaced = config_of("msr.yaml", "pst-transformer-small.yaml", "pstnet.yaml")["model"]
    assert (replaced["backbone"], replaced["backbone_args"]) == ("motion_pde.baselines.PSTNet", {})


@pytest.mark.parametrize(
    ("words", "culprit"),
    [
        ("-c five-layer.yaml -c pstnet.yaml", "five-layer.yaml: model.encoder.centres"),
        ("-c pstnet.yaml -c five-layer.yaml", "five-layer.yaml: model.encoder.centres"),
        ("-c pstnet.yaml --model.encoder.radii [1,2,3]", "--model.encoder.radii"),
        ('-c pstnet.yaml --model.encoder {"radii":[1,2,3]}', "--model.encoder.radii"),
    ],
)
def test_an_encoders_shape_beside_a_backbone_is_refused_with_its_source(cli, words, culprit):
    outcome = cli("fit", "-c", "msr.yaml", *words.split(), "--print_config")
    outcome.refused(f"{culprit} has no effect beside a backbone")


def test_a_file_may_hold_what_other_stages_read_but_not_within_this_stages_block(cli):
    probe = ["fit", "-c", "msr.yaml", "-c", "probe.yaml", "--print_config", "-c"]
    outcome = cli(*probe, written("model: {mask_ratio: 0.3}"))
    assert outcome.status == 0
    assert "mine.yaml: model.mask_ratio does not apply to the probe stage" in outcome.err
    cli(*probe, written("stages: {probe: {model: {mask_ratio: 0.3}}}")).refused("does not apply")


def test_a_wrong_value_is_blamed_on_the_source_that_gave_it(cli):
    fit = ["fit", "-c", "msr.yaml", "-c", written("model: {mask_ratio: 7}"), "--print_config"]
    cli(*fit).refused("mine.yaml: model.mask_ratio")
    cli(*fit, "--model.mask_ratio=8").refused("--model.mask_ratio", "not 8")


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [
        (PointCloudDataModule, "depth-folder.yaml", "depth"),
        (SkeletonDataModule, "skeleton-folder.yaml", "skeleton"),
    ],
)
def test_python_has_the_data_defaults_of_the_folder_configs(kind, name, content):
    write_own(root := Path("own").absolute(), content)
    flags = [f"--data.root={root}"]
    assert (
        to_plain(kind(root=root).settings) == config_of(name, "finetune.yaml", flags=flags)["data"]
    )
