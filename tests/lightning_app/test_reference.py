"""docs/reference.md names every public command, flag, setting and export, and no other."""

import re
from importlib import import_module

import pytest
from guides import DOCS

from lightning_app.main import main

DATA_CONFIGS = {"point_cloud": "msr.yaml", "skeleton": "utd-skeleton.yaml"}
STAGE_CONFIGS = ["pretrain.yaml", "finetune.yaml", "probe.yaml", "detect.yaml"]


def table(heading):
    """Return the rows of a section of the reference. Each cell is a list of its names in code."""
    section = (DOCS / "reference.md").read_text().partition(f"## {heading}\n")[2].split("\n## ")[0]
    lines = re.findall(r"^\|(.*)\|$", section, re.MULTILINE)[2:]
    return [[re.findall(r"`(.*?)`", cell) for cell in line.split("|")] for line in lines]


def help_text(capsys, *command):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    return capsys.readouterr().out


def test_the_reference_names_every_command(capsys):
    offered = re.findall(r"^    (\w+)", help_text(capsys), re.MULTILINE)
    assert {name for names, _ in table("Commands") for name in names} == set(offered)


def test_the_reference_names_every_flag(capsys):
    listed = {name: set(flags) for names, flags in table("Commands") for name in names}
    for name, flags in listed.items():
        entries = re.findall(r"^  (-.*?)(?:  |$)", help_text(capsys, name), re.MULTILINE)
        offered = {form.split()[0] for entry in entries for form in entry.split(", ")}
        assert offered == flags | {"-h", "--help", "--import", "--json"}, name


@pytest.mark.parametrize("modality", DATA_CONFIGS)
def test_the_reference_names_every_setting(cli, modality):
    rows = [row for row in table("Settings") if row[0] in ([], [modality])]
    listed = {f"{under}.{key}" for _, [under], keys in rows for key in keys}

    fit = ["fit", "--settings", "-c", DATA_CONFIGS[modality]]
    pages = [cli(*fit).out, *(cli(*fit, "-c", stage).out for stage in STAGE_CONFIGS)]
    offered = re.findall(r"^ *--((?:data|model)\.[\w.]+)", "\n".join(pages), re.MULTILINE)
    groups = {under for _, [under], _ in rows}
    assert listed == set(offered) - groups


def test_the_reference_names_every_export():
    rows = table("Python")
    assert len(rows) == 6
    for [module], names in rows:
        assert set(names) == set(import_module(module).__all__)
        assert all(getattr(import_module(module), name) for name in names)
