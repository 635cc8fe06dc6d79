"""Configs and tasks, as the command line would make them."""

import contextlib
import io

import yaml

from lightning_app.config.resolution import resolve
from lightning_app.main import COMMANDS, main
from lightning_app.run.assembly import make_data, make_task


def arguments_of(names, flags):
    return [*(f"--config={name}" for name in names), *map(str, flags)]


def config_of(*names, flags=()):
    """What `fit --print_config` prints."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(["fit", *arguments_of(names, flags), "--print_config"])
    assert status == 0, err.getvalue()
    return yaml.safe_load(out.getvalue())


def task_of(*names, flags=()):
    config = resolve(COMMANDS["fit"].parse(arguments_of(names, flags)).sources)
    return make_task(config, make_data(config))
