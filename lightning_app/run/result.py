"""A run's result in words."""

import json
from typing import Any

from lightning_app.terminal import say

Result = dict[str, Any]
"""The content of `result.json`."""


def print_result(result: Result, as_json: bool) -> None:
    say(json.dumps(result) if as_json else describe_result(result))


def describe_result(result: Result) -> str:
    """Return the headline score on one line, and any remarks on further lines."""
    if not result["recordings"]:
        return f"{result['data']['name']}: pretrained. A score needs two classes, and both splits"
    lines = _detection_lines(result) if result["stage"] == "detect" else _accuracy_lines(result)
    return "\n  ".join(lines)


def _accuracy_lines(result: Result) -> list[str]:
    data = result["data"]
    measure = "nearest-neighbour accuracy" if result["stage"] == "pretrain" else "accuracy"
    headline = (
        f"{data['name']}, {result['split']} {measure}: {result['accuracy']:.2%} "
        f"({result['correct']} of {result['recordings']} recordings)"
    )
    whole = data["recordings_in_whole"]
    if whole and data["recordings"] < whole:
        headline += f", with {data['recordings']} of the data set's {whole}"

    lines = [headline]
    if result.get("corruption", "none") != "none":
        lines.append(f"corruption: {result['corruption']}")
    if "unadapted_accuracy" in result:
        lines.append(f"without adaptation: {result['unadapted_accuracy']:.2%}")
    if "mean_readout_accuracy" in result and result["readout"] != "mean":
        mean = result["mean_readout_accuracy"]
        lines.append(f"read-out: {result['readout']}. With the mean of all tokens: {mean:.2%}")
    return lines


def _detection_lines(result: Result) -> list[str]:
    f1 = ", ".join(f"{result[f'f1_{overlap}']:.1%}" for overlap in (10, 25, 50))
    return [
        f"{result['data']['name']}, {result['split']} F1 at 10, 25 and 50% overlap: {f1} "
        f"({result['actions']} actions in {result['recordings']} recordings)",
        f"mAP: {result['map']:.1%}. Frame accuracy: {result['accuracy']:.1%}. "
        f"False alarms a minute: {result['false_alarms_per_minute']:.2f}",
    ]
