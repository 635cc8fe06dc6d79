"""Refusing what a later release has stored."""

from datamodules.errors import InputError


def require_format(name: object, found: object, known: int) -> None:
    if not isinstance(found, int) or found > known:
        raise InputError(f"{name} has format {found}, and needs a newer motion-pde")
