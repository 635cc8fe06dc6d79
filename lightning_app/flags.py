"""Command lines as lists of words."""

from collections.abc import Callable, Iterable, Sequence


def flag_names(words: Iterable[str]) -> set[str]:
    """The flags among a command line's `words`, without their values."""
    return {word.partition("=")[0] for word in words if word.startswith("--")}


def model_key(flag: str) -> str:
    """The setting directly under `model` that a flag reaches into."""
    return flag.partition("=")[0].removeprefix("--model.").partition(".")[0]


def without(flags: Sequence[str], unwanted: Callable[[str], bool]) -> list[str]:
    """`flags`, less each `unwanted` one and its value."""
    kept, keep = [], True
    for word in flags:
        if word.startswith("--") or word == "-c":
            keep = not unwanted(word)
        if keep:
            kept.append(word)
    return kept


def without_settings(flags: Sequence[str], keys: set[str]) -> list[str]:
    """`flags`, less each `--model.KEY` and its value."""
    return without(flags, lambda flag: model_key(flag) in keys)
