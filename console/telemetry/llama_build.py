"""Asks an installed llama-server what it can do. Its flags change from month to month, so none is assumed."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from console.errors import BackendError
from console.files import scratch_folder
from console.text import one_line

_MOST_STARTS = 10
_PATIENCE_S = 120.0
"""A build for a GPU may compile its kernels when it first starts."""
# numpy's name for each set of vector instructions that matters to speed, with llama.cpp's.
_VECTOR_SETS = {"AVX2": "AVX2", "AVX512F": "AVX512", "ASIMD": "NEON", "ASIMDDP": "DOTPROD"}
_DEVICE = re.compile(r"^ +(\w+): (.+) \([1-9]\d* MiB", re.MULTILINE)
"""A library such as BLAS is listed as a device too, but with no memory."""
LOG_FLAGS = ("--verbosity", "4", "--log-colors", "off")
"""The level that says what was loaded and how, and still logs no prompts."""


@dataclass(frozen=True)
class Build:
    program: str
    version: str
    flags: frozenset[str]
    spec_types: tuple[str, ...]
    """Its names for the kinds of speculation that it has."""
    gpus: dict[str, str]
    """Its name for each, with the hardware's."""
    instructions: frozenset[str] | None
    """What it was compiled to use on a processor. None if it does not say."""

    @property
    def unused_instructions(self) -> list[str]:
        if self.instructions is None:
            return []
        present = getattr(import_module("numpy._core._multiarray_umath"), "__cpu_features__", {})
        return [
            own for name, own in _VECTOR_SETS.items() if present.get(name) and own not in self.instructions
        ]

    @property
    def slowness(self) -> str | None:
        if not (unused := self.unused_instructions):
            return None
        return (
            f"this build of llama.cpp does not use the processor's {' or '.join(unused)} instructions. It can be "
            "several times slower than it should be, and rank quantisations wrongly by speed. Build it on "
            "this machine, as docs/llama-cpp.md shows."
        )


def find_build(program: str) -> Build | None:
    """None if there is no such program. Raises `BackendError` if it does not work."""
    if not (found := shutil.which(program)):
        return None
    return _read_build(str(Path(found).absolute()), Path(found).stat().st_mtime_ns)


def server_environment(empty_folder: Path) -> dict[str, str]:
    """Without the variables and the user's config.ini, by which llama.cpp takes settings that no job shows."""
    own = ("LLAMA_", "AIP_", "MTMD_")
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(own)}
    return kept | dict.fromkeys(("XDG_CONFIG_HOME", "APPDATA"), str(empty_folder))


@cache
def _read_build(program: str, modified_ns: int) -> Build:
    """`modified_ns` makes a console that stays open notice an upgrade."""
    with scratch_folder() as folder:
        usage = _output(program, folder, "--help")
        if "--ctx-size" not in usage:
            said = one_line(usage) or "it prints nothing"
            raise BackendError(f"{program} does not work as llama-server ({said}).")
        version = re.search(r"version: (.+)", _output(program, folder, "--version"))
        devices = _output(program, folder, "--list-devices")
        # It describes its instructions only as it starts, and then stops at the missing model.
        nothing = ("--model", str(folder / "none.gguf"), "--host", "127.0.0.1", "--port", "0")
        # Some builds can exit before they have written their log.
        starts = (_output(program, folder, *LOG_FLAGS, *nothing) for _ in range(_MOST_STARTS))
        system = next(filter(None, (re.search(r"system_info: .*", said) for said in starts)), None)
    types = re.search(r"^--spec-type \[?([\w,|-]+)", usage, re.MULTILINE)
    return Build(
        program=program,
        version=version[1].strip() if version else "of unknown version",
        flags=frozenset(re.findall(r"--[a-z][a-z0-9-]+", usage)),
        spec_types=tuple(re.split("[,|]", types[1])) if types else ("none",),
        gpus=dict(_DEVICE.findall(devices)),
        instructions=frozenset(re.findall(r"(\w+) = 1\b", system[0])) if system else None,
    )


def _output(program: str, folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=server_environment(folder),
            timeout=_PATIENCE_S,
        )
    except OSError as error:
        raise BackendError(f"{program} cannot be run: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise BackendError(f"{program} does not answer {arguments[0]}.") from error
    return done.stdout.decode(errors="replace")
