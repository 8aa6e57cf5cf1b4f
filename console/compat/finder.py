"""Makes the names of earlier releases import. It loads nothing for one until it is used, and never warns."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, cast

from console.compat.names import MOVED_MEMBERS, MOVED_MODULES, MOVED_NAMES, VANISHED_PACKAGES


def _old_names_by_module() -> dict[str, dict[str, str]]:
    """For each of today's modules, the old names that it must answer to, with where each one is now."""
    found: dict[str, dict[str, str]] = {f"console.{module}": {} for module in MOVED_MEMBERS}
    for old, new in MOVED_NAMES.items():
        module, _, name = f"console.{old}".rpartition(".")
        found.setdefault(_today(module), {})[name] = new
    return found


def _today(module: str) -> str:
    name = module.removeprefix("console.")
    return f"console.{MOVED_MODULES.get(name, name)}"


def _load(path: str) -> Any:
    module, _, name = f"console.{path}".rpartition(".")
    return getattr(import_module(module), name)


class _OldMember:
    """A method or a property whose code is imported on first use."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _load(self._path).__get__(instance, owner)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return _load(self._path)(*arguments, **options)

    @property
    def __wrapped__(self) -> Any:
        return _load(self._path)


class _Alias:
    """Gives an old path the very module that the new one has, so that `isinstance` and patching work."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_today(module.__name__))


class _WithOldNames:
    """Loads a module as usual, and gives it a `__getattr__` for the names that it used to have."""

    def __init__(self, loader: Any, names: dict[str, str]) -> None:
        self._loader, self._names = loader, names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> Any:
            if name == "__all__":  # For `from module import *`.
                return [*(one for one in vars(module) if not one.startswith("_")), *self._names]
            if name not in self._names:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return _load(self._names[name])

        self._loader.exec_module(module)
        vars(module)["__getattr__"] = find
        for member, path in MOVED_MEMBERS.get(module.__name__.removeprefix("console."), {}).items():
            owner, _, name = member.partition(".")
            setattr(getattr(module, owner), name, _OldMember(path))


class _Finder:
    def __init__(self) -> None:
        self._old_names = _old_names_by_module()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("console."):
            return None
        if name.removeprefix("console.") in VANISHED_PACKAGES:
            return ModuleSpec(name, None, is_package=True)
        if _today(name) != name:
            return ModuleSpec(name, cast(Any, _Alias()))
        if name in self._old_names and (spec := PathFinder.find_spec(name, path)):
            spec.loader = cast(Any, _WithOldNames(spec.loader, self._old_names[name]))
            return spec
        return None


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
