"""Everything about the checkpoints, run folders and tables of earlier releases.

They are brought into today's format as they are read. A setting that an earlier release lacked gets
the value that the release behaved by, so that a change of default never alters a stored run.
"""

import base64
import hashlib
import math
import struct
from typing import Any

from datamodules.errors import InputError

KEY = "motion_pde"
FORMAT = 2  # of a run folder's config.yaml and result.json
CHECKPOINT_FORMAT = 3
TABLE_FORMAT = 3

TASKS = {
    ("point_cloud", "end_to_end"): "PointClassifier",
    ("point_cloud", "finetune"): "PointClassifier",
    ("point_cloud", "pretrain"): "PDEPretraining",
    ("point_cloud", "probe"): "PointProbe",
    ("skeleton", "finetune"): "SkeletonClassifier",
    ("skeleton", "pretrain"): "IdempotentPretraining",
    ("skeleton", "probe"): "SkeletonProbe",
}
SOLVER_KEYS = (
    "mask_ratio", "spectral_order", "frequency_spacing", "solver_heads", "temperature",
    "self_attention", "spectral", "cross_attention", "matching", "target",
)  # fmt: skip
IGNORED_IN_TRAINER = (
    "sync_batchnorm", "use_distributed_sampler", "limit_test_batches", "limit_predict_batches",
)  # fmt: skip
JOINTS = {"kinect_v1": 20, "kinect_v2": 25, "utd": 20, "msr": 20}
# Each row: an old setting, a newer one in the same group, and the value that old runs behaved by.
CAME_LATER = (
    ("batch_size", "balance", False),
    ("batch_size", "labels_per_class", None),
    ("batch_size", "withhold_every", None),
    ("batch_size", "untrimmed", False),
    ("batch_size", "durations", None),
    ("batch_size", "mirror", False),
    ("frame_stride", "max_slowdown", 1.0),
    ("corruption", "max_slowdown", 1.0),
    ("least_share", "pitch", 0.0),
    ("label_smoothing", "self_training", False),
    ("spectral_order", "pde_loss", "paper"),
    ("idempotency_start", "across_views", False),
    ("jitter_chance", "warp", 0.0),
    ("jitter_chance", "yaw", 0.0),
)
# The digests of the models that earlier releases shipped, from which a stored run may have started.
SHIPPED_BEFORE = ("65c2d76ff255190a",)
# What tells of groups in a checkpoint that does not say. See `_shows_groups`.
BENCHMARKS_OF_ONE_PERSON = ("MSR Action3D", "UTD-MHAD")
MAX_WIDTH_OF_ONE = 0.7  # for its height, of a body at rest in depth
MIN_SPREAD_OF_ONE = 0.35  # a body has about 0.5, a hand 0.4, and two people 0.27
MIN_SHARE_OF_GROUPS = 0.1


def require_format(name: object, found: object, known: int = FORMAT) -> None:
    """Refuse what a later release has stored."""
    if not isinstance(found, int) or found > known:
        raise InputError(f"{name} has format {found}, and needs a newer motion-pde")


def is_whole_config(config: dict[str, Any]) -> bool:
    """Whether a config states every setting, as a run's `config.yaml` and `--print_config` do."""
    sections = all(isinstance(config.get(key), dict) for key in ("data", "model", "trainer"))
    has_outer_keys = {"modality", "stage", "seed_everything"} <= config.keys()
    return sections and has_outer_keys and {"encoder", "weights"} <= config["model"].keys()


def is_stored_config(config: dict[str, Any]) -> bool:
    """Whether a config is a run's `config.yaml`."""
    return "format" in config and is_whole_config(config)


def subject_in_csv(cell: str) -> str:
    """Return the subject in a cell of `probabilities.csv`. Version 1 wrote 0 for nobody."""
    return "" if cell == "0" else cell


def migrate_config(config: dict[str, Any], name: object) -> dict[str, Any]:
    """Return a run's `config.yaml` in today's format, and any other config as it is."""
    require_format(name, config.get("format", FORMAT))
    if not is_stored_config(config):
        return config
    config = _from_version_1(config) if config["format"] == 1 else config
    return config | {"data": _completed(config["data"]), "model": _completed(config["model"])}


def migrate_table(table: dict[str, Any], name: object) -> dict[str, Any]:
    """Return the fields in a `.table.json`. Those that version 1 lacked have defaults."""
    require_format(name, table["format"], TABLE_FORMAT)
    fields = {key: value for key, value in table.items() if key != "format"}
    if table["format"] == 2:  # which said this only in the cells' notes
        note = "It did not fit its training clips."
        fields["unfitted"] = sorted({c["method"] for c in table["cells"] if note in c["note"]})
    return fields


def missing_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return what an earlier release's data or model `settings` lack, as that release behaved."""
    missing: dict[str, Any] = {
        key: value
        for beside, key, value in CAME_LATER
        if beside in settings and key not in settings
    }
    for group in ("augmentation", "transformations"):
        if isinstance(settings.get(group), dict):
            missing[group] = missing_settings(settings[group])
    return missing


def _completed(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a DataModule's or a task's stored settings, with each one that has come since."""
    from datamodules.settings import overlaid  # it imports NumPy, for which `--help` must not wait

    return overlaid(settings, missing_settings(settings))


def _from_version_1(config: dict[str, Any]) -> dict[str, Any]:
    """Return a whole config of version 1 in the format of version 2."""
    stage = config["stage"]
    model = {"backbone": None, "backbone_args": {}} | config["model"]
    if stage in ("pretrain", "end_to_end"):
        model |= {"objective": None, "objective_args": {}}
    unused: tuple[str, ...] = ()
    if model.get("pde_weight") == 0:
        unused = SOLVER_KEYS
    elif stage == "probe":
        unused = ("temporal_head",)
    data, dataset = config["data"], config["data"]["dataset"]
    if config["modality"] == "skeleton":  # only NTU RGB+D and PKU-MMD come packed
        packed = bool(dataset["packed"])
        dataset = {"phantoms": packed, "spacing": 1.0 if packed else 0.1} | dataset
        dataset |= {"surely_upright": False}
    else:
        rate = 15.0 if dataset["name"] == "MSR Action3D" else 30.0
        dataset = {"frame_rate": rate, "surely_upright": False, "whole_scene": False} | dataset
        data = {"resample_to": rate, "clips_per_recording": 1} | data
        if stage != "pretrain":
            model["vote"] = "probability"
    trainer = {"devices": 1, "check_val_every_n_epoch": 10} | config["trainer"]
    return config | {
        "format": FORMAT,
        "data": data | {"dataset": dataset},
        "model": {key: value for key, value in model.items() if key not in unused},
        "trainer": {key: value for key, value in trainer.items() if key not in IGNORED_IN_TRAINER},
    }


def migrate_checkpoint(content: dict[str, Any], name: object) -> None:
    """Bring a checkpoint into today's format, in place, as `on_load_checkpoint` has to."""
    require_format(name, content[KEY]["format"], CHECKPOINT_FORMAT)
    if content[KEY]["format"] == 1:
        _checkpoint_from_version_1(content, name)
    # Each record in `seen` keeps the version of its own stage, and `read_seen` takes them all.
    content[KEY]["format"] = CHECKPOINT_FORMAT

    content[KEY].setdefault("precision", "32-true")  # which earlier releases had on every CPU
    provenance = content[KEY]["provenance"]
    if provenance["data"]:
        provenance["data"] = _completed(provenance["data"])
        if "groups" not in provenance:
            provenance["groups"] = _shows_groups(provenance)
    content["hyper_parameters"] = _completed(content["hyper_parameters"])


def _shows_groups(provenance: dict[str, Any]) -> bool:
    """Return whether a checkpoint of version 1 or 2, which does not say, was trained on groups.

    Where nothing shows that its people were alone, it goes on labelling everyone together.
    """
    dataset = provenance["data"]["dataset"]
    if dataset["pattern"] and dataset["name"].startswith(BENCHMARKS_OF_ONE_PERSON):
        return False
    if dataset.get("phantoms") or dataset.get("frame_folders"):  # NTU RGB+D and PKU-MMD
        return True
    if "layout" not in dataset:
        return provenance["profile"].get("width_ratio", [math.inf])[-1] > MAX_WIDTH_OF_ONE

    signatures = provenance["seen"][-1].get("marks", []) if provenance["seen"] else []
    are_groups = [_spread_of_joints(text) < MIN_SPREAD_OF_ONE for text in signatures if text]
    return not are_groups or sum(are_groups) / len(are_groups) > MIN_SHARE_OF_GROUPS


def _spread_of_joints(signature: str) -> float:
    """Return how unequally far a recording's joints lie from their centre, as a share of the mean.

    Between two people that centre is empty, so their joints are all about equally far from it.
    A skeleton's signature of version 2 has a key, and then four numbers for each of six frames, of
    which the first two are the mean and the standard deviation of those distances.
    """
    _, *numbers = struct.unpack_from("<25f", base64.urlsafe_b64decode(signature))
    return sum(numbers[1::4]) / (sum(numbers[::4]) or 1)


def _checkpoint_from_version_1(content: dict[str, Any], name: object) -> None:
    """Version 1 kept the run's whole config, in place of hyperparameters and a provenance."""
    old = content[KEY]
    config = migrate_config(old["config"] | {"format": 1}, name)
    modality, stage, data = config["modality"], config["stage"], config["data"]
    task, dataset, profile = TASKS[modality, stage], data["dataset"], old.get("profile", {})
    dataset |= _as_learned(dataset, profile)

    layout = dataset.get("layout")
    content["hyper_parameters"] = config["model"] | {
        "num_classes": len(dataset["classes"]),
        "clip_shape": [data["frames"], JOINTS.get(layout, layout) or data["points"]],
    }

    seen = {
        "name": dataset["name"],
        "root": data["root"],
        "protocol": data["protocol"],
        "fingerprint": old["fingerprint"],
        "subjects": old["trained_subjects"],
        "classes": dataset["classes"],
    }
    provenance = {
        "data": data,
        "seen": [seen],
        "seed": config["seed_everything"],
        "fingerprint": old["fingerprint"],
        "started_from": old["started_from"],
        "profile": {trait: [float(low), float(high)] for trait, (low, high) in profile.items()},
    }
    content[KEY] = {"modality": modality, "stage": stage, "task": task}
    content[KEY]["provenance"] = provenance
    content.setdefault("pytorch-lightning_version", "2.6.0")  # an exported model had none

    if config["model"].get("pde_weight") == 0:
        _drop_solver(content)
    content["state_dict"] = {_renamed(key): value for key, value in content["state_dict"].items()}
    if "open_epoch" in old:
        _migrate_progress(content, old)


def _as_learned(dataset: dict[str, Any], profile: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that give weights of version 1 the input that they were trained on."""
    if "layout" in dataset:
        return {"spacing": 1.0}
    if dataset["pattern"]:
        return {}
    widest = max(profile.get(trait, [0])[-1] for trait in ("width_ratio", "depth_ratio"))
    is_cloud = dataset["up"] != "-y" or dataset["unit"] == 1
    return {"surely_upright": is_cloud, "whole_scene": bool(widest > 1)}  # no one who stands


def _renamed(key: str) -> str:
    """Return today's name for a tensor in a state dict of version 1."""
    if key.startswith(("encoder.", "neck.", "heads.")):
        return f"network.{key}"
    return key.replace("loss_term.term.", "user_term.", 1) if key.startswith("loss_term.") else key


def _migrate_progress(content: dict[str, Any], old: dict[str, Any]) -> None:
    """Move what an unfinished run continues from to where today's task and callbacks look."""
    means = {}
    for name, (total, count) in old["open_epoch"]["sums"].items():
        if name == "gram":
            content[KEY]["gram"] = {"total": total, "bodies": total.new_tensor(count)}
        else:
            means[name] = {"mean_value": total.float(), "weight": total.new_tensor(count).float()}
    content[KEY]["train_metrics"] = means
    content["callbacks"]["MetricsFile"] = {
        "rows": old["metrics"],
        "seconds": old["seconds"],
        "validation": old["open_epoch"]["validation"],
    }
    data = (
        "SkeletonDataModule" if content[KEY]["modality"] == "skeleton" else "PointCloudDataModule"
    )
    content[data] = {"global_step": content["global_step"]}


def _drop_solver(content: dict[str, Any]) -> None:
    """Remove the solver that version 1 carried along even if its loss had no weight."""
    state = content["state_dict"]
    everything = b"".join(tensor.numpy().tobytes() for tensor in state.values())
    content[KEY]["digest"] = hashlib.sha256(everything).hexdigest()[:16]  # later stages name it so
    solver = [state.pop(key).shape for key in [*state] if key.startswith("solver.")]
    for optimiser in content.get("optimizer_states", []):
        [group], kept = optimiser["param_groups"], [*optimiser["state"].values()]
        shapes = [[*moments.values()][-1].shape for moments in kept]
        first = next((i for i in range(len(kept)) if shapes[i : i + len(solver)] == solver), 0)
        del kept[first : first + len(solver)], group["params"][-len(solver) :]
        optimiser["state"] = dict(enumerate(kept))
