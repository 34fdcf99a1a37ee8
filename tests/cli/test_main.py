"""The tree of commands, and what a command loads, which decides how soon it answers."""

import importlib
import pkgutil
import subprocess
import sys

import click
import numpy as np
import pytest
from click.testing import CliRunner

import careveil_cli
from careveil_cli.main import cli
from careveil_cli.nodes import free_ports, init_site
from careveil_edge.app import EdgeApp
from careveil_edge.records.training import willing_patients
from careveil_edge.studies.policy import change_policy
from testbed.needs import need_module
from testbed.processes import wait_until
from tests.support.consortium import held, read
from tests.support.fhir import patient

WIDTH = 78
"""What click fills of a terminal with 80 columns."""
_RUN = """
import gc, sys
from careveil_cli.main import main
usual = gc.get_threshold()
try:
    main()
finally:
    gc.collect(0)
    assert gc.get_threshold() == usual
    print(*sys.modules)
"""


def loaded_by(*words):
    done = subprocess.run([sys.executable, "-c", _RUN, *map(str, words)], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("group", [[], ["site"], ["cloud"], ["site", "store"]], ids=str)
def test_help_loads_no_library(group):
    assert not loaded_by(*group, "--help") & {"numpy", "pydantic", "sqlalchemy", "httpx"}


def test_an_audit_of_a_database_that_is_up_to_date_loads_neither_alembic_nor_the_learners(tmp_path):
    init_site(tmp_path / "north", None, free_ports(3))
    (edge := EdgeApp(tmp_path / "north")).database.engine.dispose()
    assert not loaded_by("site", "audit", edge.directory, "--only=edge") & {"alembic", "polars", "flask"}


_HEAVY = {"polars", "scipy", "dp_accounting", "alembic", "careveil.learners", "careveil.model", "rich"}


def test_a_sites_listings_and_its_check_load_nothing_that_training_or_serving_needs(consortium):
    east, north = consortium.hospitals(2, approve_epsilon=0)
    change_policy(north, "admin", approve_epsilon=3)
    consortium.approve(run := consortium.submit(), "east", runs=2)
    consortium.finished(run)
    wait_until(lambda: held(east))
    assert not loaded_by("site", "ledger", north.directory) & _HEAVY
    for command in ("ledger", "runs", "policy", "trust", "check --only=edge"):
        assert not loaded_by("site", *command.split(), east.directory) & {*_HEAVY, "flask"}, command
    for command in ("models", "status", "tokens", "sent"):
        assert not loaded_by("site", command, east.directory) & {*_HEAVY, "flask", "numpy"}, command


def test_an_opt_out_loads_neither_polars_nor_the_models(hospital):
    hospital.send(patient())
    assert not loaded_by("site", "opt-out", hospital.directory, "4711") & _HEAVY
    assert read(hospital.edge, willing_patients) == set()
    loaded_by("site", "opt-out", hospital.directory, "4711", "--undo")
    assert read(hospital.edge, willing_patients) == hospital.patients()


def test_xgboosts_file_is_imported_without_scikit_learn(tmp_path):
    need_module("xgboost")
    import xgboost

    xgboost.train({}, xgboost.DMatrix(np.eye(4), np.arange(4)), 2).save_model(tmp_path / "trees.json")
    words = ["model", "import", tmp_path / "trees.json", "--range", 0, 1, "--out", tmp_path / "trees.model"]
    assert not loaded_by(*words) & {"sklearn", "skops", "xgboost"}


def groups(group, words=()):
    yield words
    context = click.Context(group)
    for name in group.list_commands(context):
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from groups(command, (*words, name))


def test_no_summary_of_a_command_is_cut_off():
    found = list(groups(cli))
    assert ("site", "store") in found
    for words in found:
        listed = CliRunner().invoke(cli, [*words, "--help"], terminal_width=WIDTH).stdout.split("Commands:\n")[1]
        assert [line for line in listed.splitlines() if line.endswith("...")] == []


def test_every_command_that_a_module_defines_is_in_the_tree():
    def commands(group):
        for name in group.list_commands(context := click.Context(group)):
            command = group.get_command(context, name)
            yield from commands(command) if isinstance(command, click.Group) else [command]

    names = [module.name for module in pkgutil.iter_modules(careveil_cli.__path__)] + ["demo.command"]
    defined = [each for name in names for each in vars(importlib.import_module(f"careveil_cli.{name}")).values()]
    assert {each for each in defined if type(each) is click.Command} == set(commands(cli))
