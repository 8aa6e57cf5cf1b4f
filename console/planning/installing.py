"""The exact command that installs something into the environment that is running."""

import shlex
import subprocess
import sys


def pip_install(*requirements: str) -> str:
    command = [sys.executable, "-m", "pip", "install", *requirements]
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)
