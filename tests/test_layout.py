import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "geometry",
    "io",
    "preprocessing",
    "nn",
    "models",
    "registration",
    "mosaic",
    "analysis",
    "datasets",
    "training",
    "report",
    "jobs",
    "server",
    "workflows",
    "cli",
]


def list_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def get_layer_index(parts):
    """Modules directly in `common` come before every package."""
    return LAYERS.index(parts[1]) if parts[1:] and parts[1] in LAYERS else -1


def test_each_package_of_common_imports_only_from_earlier_layers():
    packages = {path.parent.name for path in ROOT.glob("common/*/__init__.py")}
    assert packages == set(LAYERS)
    for path in ROOT.glob("common/**/*.py"):
        for name in list_imports(path):
            assert name[0] not in ("sdrn", "fundusnet"), f"{path} imports {name}"
            if name[0] == "common":
                assert get_layer_index(name) <= get_layer_index(path.relative_to(ROOT).parts), (
                    f"{path} imports {name}"
                )


@pytest.mark.parametrize(("one", "other"), [("sdrn", "fundusnet"), ("fundusnet", "sdrn")])
def test_the_packages_are_independent(one, other):
    assert other not in {
        name[0] for path in ROOT.glob(f"{one}/*.py") for name in list_imports(path)
    }


def test_both_packages_have_the_same_commands_and_functions():
    import fundusnet.__main__
    import sdrn
    import sdrn.__main__

    command_names = sdrn.__main__.main.list_commands(None)
    assert fundusnet.__main__.main.list_commands(None) == [*command_names, "segment"]
    assert set(command_names) <= set(sdrn.__all__)


def test_help_loads_no_heavy_library(package):
    command = [sys.executable, "-X", "importtime", "-m", package.__name__, "train", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    loaded = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"tensorflow", "keras", "scipy", "matplotlib", "pydicom", "dask"}


def test_register_command_imports_no_other_workflow():
    script = (
        "import sys; from sdrn.__main__ import main; main.get_command(None, 'register'); "
        "print(*(name for name in sys.modules if name.startswith('common.workflows.')))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT)
    assert set(output.split()) == {"common.workflows.api", "common.workflows.register"}


def test_all_weights_together_are_under_25_megabytes():
    sizes = [path.stat().st_size for path in ROOT.glob("*/weights/*/*")]
    assert 0 < sum(sizes) < 25e6
