"""The Python API as an editor, a type checker and the reference page see it."""

import importlib
import inspect
import pickle
import re
from pathlib import Path

import click
import pytest
from mypy import api as mypy

import fundusnet
import sdrn

ROOT = Path(__file__).parents[1]
KERAS_NAMES = {"BendingEnergy", "BicubicUpsampling", "GradientLoss", "NCC", "SpatialTransformer"}
FUNCTIONS = {name: getattr(fundusnet, name) for name in fundusnet.__all__ if name[0].islower()}


def test_packages_export_the_same_names_except_segment():
    assert set(fundusnet.__all__) == {*sdrn.__all__, "segment"}


def test_every_exported_name_exists(package):
    assert KERAS_NAMES.issubset(package.__all__)
    assert all(getattr(package, name) is not None for name in package.__all__)
    with pytest.raises(AttributeError, match=f"'{package.__name__}' has no attribute 'regster'"):
        package.regster  # noqa: B018


def test_dir_lists_names_that_are_not_yet_imported(package):
    assert set(dir(package)) >= set(package.__all__)


def test_function_can_be_pickled_for_another_process(package):
    function = pickle.loads(pickle.dumps(package.register))
    assert function.__func__ is package.register.__func__
    assert function.__self__.package == package.__name__


def test_misspelled_command_gets_a_suggestion(cli):
    result = cli("mosiac")
    assert result.exit_code == 2
    assert "Did you mean 'mosaic'?" in result.stderr


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring_and_reference_cover_every_parameter(name):
    function = FUNCTIONS[name]
    docstring, parameters = inspect.getdoc(function), inspect.signature(function).parameters
    arguments, _, _ = re.split("Returns:|Raises:", docstring.partition("Args:")[2])
    assert re.findall(r"^    \**(\w+):", arguments, re.MULTILINE) == list(parameters)
    assert all(p.annotation is not inspect.Parameter.empty for p in parameters.values())
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    signature = re.search(rf"`{name}\((.*?)\)`", reference)[1]
    assert [re.sub("=.*|[*]", "", part) for part in signature.split(", ") if part != "*"] == list(
        parameters
    )


def test_every_command_option_is_a_keyword_of_its_function(package):
    main = importlib.import_module(f"{package.__name__}.__main__").main
    for name in main.list_commands(None):
        command = main.get_command(None, name)
        keywords = set(inspect.signature(getattr(package, name)).parameters)
        if "settings" in keywords:
            keywords |= package.TrainingSettings.__optional_keys__
        options = {option.name for option in command.params if isinstance(option, click.Option)}
        assert options <= keywords, name


def test_mypy_reports_misspelled_names_and_accepts_correct_ones(monkeypatch, tmp_path):
    program = """\
import sdrn
result: sdrn.RegistrationResult = sdrn.register("a.png", "b.png", global_only=True)
sdrn.regster("a.png", "b.png")
sdrn.register("a.png", "b.png", globl_only=True)
sdrn.train("images", "run", stpes=3)
result.movd
"""
    for package in (sdrn, fundusnet):
        names = (f"{package.__name__}.{name}" for name in package.__all__)
        program += f"import {package.__name__}; print({', '.join(names)})\n"
    (tmp_path / "program.py").write_text(program)
    monkeypatch.chdir(ROOT)
    report, _, _ = mypy.run([str(tmp_path / "program.py")])
    assert re.findall(r"program.py:(\d+): error", report) == ["3", "4", "5", "6"]
