"""Compiles the C kernels beside this file for this very processor, and loads them.

That takes a second or two, so nothing is kept that could go stale or reach another machine.
"""

import ctypes
import platform
import subprocess
import tempfile
from ctypes import c_char_p, c_int64, c_void_p
from functools import cache
from pathlib import Path

import platformdirs
import torch  # noqa: F401  Its OpenMP library must be loaded first, so that the kernels share its threads.

from console.config.compiler import compiler_command, no_compiler
from console.errors import BackendError
from console.text import one_line

_SOURCES = [str(Path(__file__).with_name(name)) for name in ("linear.c", "attention.c")]
# Left to itself, a compiler fuses a product and a sum in one loop and not in the next, and rows then round apart.
_FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-shared", "-fPIC"]


@cache
def library() -> ctypes.CDLL:
    try:
        # Not the temporary folder, from which many systems allow no code to run.
        parent = platformdirs.user_cache_dir("cloudedge-console", ensure_exists=True)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            file = str(Path(folder) / "kernels.so")
            _compile(file)
            loaded = ctypes.CDLL(file)
    except OSError as error:
        raise BackendError(
            f"quantization: int8 cannot build and load its kernels in your cache folder: {error}. "
            "Set XDG_CACHE_HOME to a folder that you can write to and run programs from."
        ) from error
    loaded.linear.argtypes = [c_void_p, c_void_p, c_int64, c_void_p, c_void_p]
    loaded.attend.argtypes = [c_void_p] * 5
    loaded.instructions.restype = c_char_p
    return loaded


def _compile(file: str) -> None:
    if not (compiler := compiler_command()):
        raise BackendError(no_compiler())
    program, *own_flags = compiler
    command = [program, *_FLAGS, *_platform_flags(), *own_flags, *_SOURCES, "-lm", "-o", file]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
        raise BackendError(
            f"quantization: int8 cannot run, because {program} could not compile its kernels: "
            f"{one_line(cause, 200)}. Name GCC 12 or newer in the variable CC, or use backend: llamacpp."
        )


def _platform_flags() -> list[str]:
    processor = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"
    if platform.system() == "Darwin":
        # Apple's compiler ships no OpenMP library, so the kernels find torch's as they load.
        return [processor, "-Xpreprocessor", "-fopenmp", "-undefined", "dynamic_lookup"]
    return [processor, "-fopenmp"]
