"""Bringing what an earlier release stored into today's format.

Settings that version 1 did not have are given the values that it behaved by, so that a later change
of a default does not alter a stored run.
"""

import hashlib
from typing import Any

from datamodules.errors import InputError

KEY = "motion_pde"
FORMAT = 2  # of checkpoints, and of a run folder's config.yaml and result.json

TASKS = {
    ("point_cloud", "end_to_end"): "PointClassifier",
    ("point_cloud", "finetune"): "PointClassifier",
    ("point_cloud", "pretrain"): "PDEPretraining",
    ("point_cloud", "probe"): "PointProbe",
    ("skeleton", "finetune"): "SkeletonClassifier",
    ("skeleton", "pretrain"): "IdempotentPretraining",
    ("skeleton", "probe"): "SkeletonProbe",
}
SOLVER = ("mask_ratio", "spectral_order", "frequency_spacing", "solver_heads", "temperature")
SOLVER += ("self_attention", "spectral", "cross_attention", "matching", "target")  # type: ignore[assignment]
IGNORED_IN_TRAINER = ("sync_batchnorm", "use_distributed_sampler", "limit_test_batches")
IGNORED_IN_TRAINER += ("limit_predict_batches",)  # type: ignore[assignment]
JOINTS = {"kinect_v1": 20, "kinect_v2": 25, "utd": 20, "msr": 20}
# A setting that it stands beside, its name, and the value that earlier runs behaved by.
CAME_LATER = (
    ("batch_size", "balance", False),
    ("batch_size", "labels_per_class", None),
    ("batch_size", "untrimmed", False),
    ("batch_size", "durations", None),
    ("spectral_order", "pde_loss", "paper"),
    ("idempotency_start", "across_views", False),
    ("jitter_chance", "warp", 0.0),
    ("jitter_chance", "yaw", 0.0),
)


def require_format(name: object, found: object, known: int = FORMAT) -> None:
    """Refuse what a later release has stored."""
    if not isinstance(found, int) or found > known:
        raise InputError(f"{name} has format {found}, and needs a newer motion-pde")


def is_whole_config(config: dict[str, Any]) -> bool:
    """Whether it has the form of a run's `config.yaml`, and is not just an overlay."""
    sections = all(isinstance(config.get(key), dict) for key in ("data", "model", "trainer"))
    return sections and {"format", "modality", "stage", "seed_everything"} <= config.keys()


def migrate_config(config: dict[str, Any], name: object) -> dict[str, Any]:
    require_format(name, config.get("format", FORMAT))
    if not is_whole_config(config):
        return config
    config = _from_version_1(config) if config["format"] == 1 else config
    return config | {"data": _completed(config["data"]), "model": _completed(config["model"])}


def _completed(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a DataModule or of a task, with each setting that has come since."""
    later: dict[str, Any] = {key: value for beside, key, value in CAME_LATER if beside in settings}
    if isinstance(settings.get("transformations"), dict):
        settings = settings | {"transformations": _completed(settings["transformations"])}
    return later | settings


def _from_version_1(config: dict[str, Any]) -> dict[str, Any]:
    stage = config["stage"]
    model = {"backbone": None, "backbone_args": {}} | config["model"]
    if stage in ("pretrain", "end_to_end"):
        model |= {"objective": None, "objective_args": {}}
    unused = SOLVER if model.get("pde_weight") == 0 else ("temporal_head",) * (stage == "probe")
    data, dataset = config["data"], config["data"]["dataset"]
    if config["modality"] == "skeleton":  # only NTU RGB+D and PKU-MMD come packed
        packed = bool(dataset["packed"])
        dataset = {"phantoms": packed, "spacing": 1.0 if packed else 0.1} | dataset
        dataset |= {"surely_upright": False}
    else:
        rate = 15.0 if dataset["name"] == "MSR Action3D" else 30.0
        dataset = {"frame_rate": rate, "surely_upright": False, "whole_scene": False} | dataset
        data = {"resample_to": rate, "clips_per_recording": 1} | data
        model |= {} if stage == "pretrain" else {"vote": "probability"}
    trainer = {"devices": 1, "check_val_every_n_epoch": 10} | config["trainer"]
    return config | {
        "format": FORMAT,
        "data": data | {"dataset": dataset},
        "model": {key: value for key, value in model.items() if key not in unused},
        "trainer": {key: value for key, value in trainer.items() if key not in IGNORED_IN_TRAINER},
    }


def migrate_checkpoint(content: dict[str, Any], name: object) -> None:
    """This changes `content` in place, as Lightning's `on_load_checkpoint` has to."""
    require_format(name, (old := content[KEY])["format"])
    if old["format"] == FORMAT:
        provenance = old["provenance"]
        provenance["data"] = provenance["data"] and _completed(provenance["data"])
        content["hyper_parameters"] = _completed(content["hyper_parameters"])
        return
    config = migrate_config(old["config"] | {"format": 1}, name)
    modality, stage, data = config["modality"], config["stage"], config["data"]
    layout = data["dataset"].get("layout")
    data["dataset"] |= _as_learned(data["dataset"], old.get("profile", {}))
    content["hyper_parameters"] = (
        {"pde_weight": 0.0} if TASKS[modality, stage] == "PointClassifier" else {}
    )
    content["hyper_parameters"] |= config["model"] | {
        "num_classes": len(data["dataset"]["classes"]),
        "clip_shape": [data["frames"], JOINTS.get(layout, layout) or data["points"]],
    }
    seen = {"name": data["dataset"]["name"], "root": data["root"], "protocol": data["protocol"]}
    seen |= {"fingerprint": old["fingerprint"], "subjects": old["trained_subjects"]}
    seen["classes"] = data["dataset"]["classes"]
    provenance = {"data": data, "seen": [seen], "seed": config["seed_everything"]}
    provenance |= {"fingerprint": old["fingerprint"], "started_from": old["started_from"]}
    provenance["profile"] = {
        k: [float(a), float(b)] for k, (a, b) in old.get("profile", {}).items()
    }
    own = {"format": FORMAT, "modality": modality, "stage": stage, "task": TASKS[modality, stage]}
    content[KEY] = own | {"provenance": provenance}
    content.setdefault("pytorch-lightning_version", "2.6.0")  # an exported model had none
    if config["model"].get("pde_weight") == 0:
        _drop_solver(content)
    content["state_dict"] = {_renamed(key): value for key, value in content["state_dict"].items()}
    if "open_epoch" in old:
        _migrate_progress(content, old)


def _as_learned(dataset: dict[str, Any], profile: dict[str, Any]) -> dict[str, Any]:
    """The settings that give its weights the kind of input that they were trained on."""
    if "layout" in dataset:
        return {"spacing": 1.0}
    if dataset["pattern"]:
        return {}
    widest = max(profile.get(trait, [0])[-1] for trait in ("width_ratio", "depth_ratio"))
    is_cloud = dataset["up"] != "-y" or dataset["unit"] == 1
    return {"surely_upright": is_cloud, "whole_scene": bool(widest > 1)}  # no one who stands


def _renamed(key: str) -> str:
    if key.startswith(("encoder.", "neck.", "heads.")):
        return f"network.{key}"
    return key.replace("loss_term.term.", "user_term.", 1) if key.startswith("loss_term.") else key


def _migrate_progress(content: dict[str, Any], old: dict[str, Any]) -> None:
    """What an unfinished run continues from."""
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
    """Version 1 carried a solver along even if its loss had no weight."""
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
