"""What the commands print on standard output."""

import json
from typing import Any


def print_result(result: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(result) if as_json else describe_result(result))


def describe_result(result: dict[str, Any]) -> str:
    data = result["data"]
    method = "nearest-neighbour accuracy" if result["stage"] == "pretrain" else "accuracy"
    line = (
        f"{data['name']}, {result['split']} {method}: {result['accuracy']:.2%} "
        f"({result['correct']} of {result['recordings']} recordings)"
    )
    if data["recordings"] < data["recordings_in_whole"]:
        line += f", with only {data['recordings']} of the data set's {data['recordings_in_whole']}"
    return line
