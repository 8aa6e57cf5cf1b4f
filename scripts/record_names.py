"""Records every module, public name and signature of the installed release, for `tests/compat` to check.

python -m scripts.record_names > tests/compat/releases/VERSION.json
"""

import ast
import importlib
import inspect
import json
import pkgutil
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

import console

Names = dict[str, str | None]
"""Each name with its parameters, or with None if it cannot be called."""


class _Default:
    def __repr__(self) -> str:
        return "..."


def parameters_of(value: Any) -> str | None:
    """As in `async (job, store=..., *, limit)`, without annotations or default values."""
    if inspect.ismethoddescriptor(value):
        value = inspect.unwrap(value)  # A method that the compatibility package supplies.
    if not (inspect.isfunction(inspect.unwrap(value)) or inspect.ismethod(value) or inspect.isclass(value)):
        return None
    if inspect.isclass(value) and issubclass(value, BaseModel):
        value.model_rebuild()  # Until its first use, a settings model shows only `**data`.
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):
        return None
    bare = [
        one.replace(annotation=one.empty, default=one.empty if one.default is one.empty else _Default())
        for one in signature.parameters.values()
    ]
    prefix = "async " if inspect.iscoroutinefunction(value) else ""
    return prefix + str(inspect.Signature(bare))


def _defined_in(body: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    """The public names that these statements define. A name that is only imported belongs to its own module."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names = [node.name]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = [one.id for target in targets for one in ast.walk(target) if isinstance(one, ast.Name)]
        else:
            names = []
        yield from ((name, node) for name in names if not name.startswith("_"))


def names_of(module_name: str) -> Names:
    module = importlib.import_module(module_name)
    with open(module.__file__, encoding="utf-8") as source:  # noqa: PTH123
        tree = ast.parse(source.read())
    names: Names = {}
    for name, node in _defined_in(tree.body):
        value = getattr(module, name)
        names[name] = parameters_of(value)
        for member, _ in _defined_in(node.body if isinstance(node, ast.ClassDef) else []):
            if hasattr(value, member):  # A field without a default is among the class's parameters.
                names[f"{name}.{member}"] = parameters_of(getattr(value, member))
    return names


if __name__ == "__main__":
    modules = (found.name for found in pkgutil.walk_packages(console.__path__, "console."))
    public = [name for name in modules if not name.startswith("console.compat")]
    print(json.dumps({name: names_of(name) for name in public}, indent=1))
