import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.workspace import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def canonical(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def test_every_import_is_declared():
    imported = set()
    for node in (
        node for file in (ROOT / "console").rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))
    ):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        imported |= {
            name.partition(".")[0] for name in ([node.module] if isinstance(node, ast.ImportFrom) else names)
        }
    extras = PROJECT["optional-dependencies"]
    declared = set(map(canonical, PROJECT["dependencies"] + extras["vllm"] + extras["ray"]))
    owners = packages_distributions()
    others = imported - sys.stdlib_module_names - {"console"}
    assert {name for name in others if not declared & set(map(canonical, owners.get(name, [name])))} == set()


def test_the_image_has_the_python_that_the_readme_and_the_package_name():
    version = re.search(r"FROM python:([\d.]+)", (ROOT / "Dockerfile").read_text())[1]
    assert PROJECT["requires-python"] == f">={version}"
    assert f"Python {version}" in (ROOT / "README.md").read_text(encoding="utf-8")
