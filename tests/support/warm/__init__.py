"""Starts our processes by forking one that has done their imports, which take far longer than their work.

`launcher.py` takes the place of the `python` command, and `forks.py` runs what it is asked for. The command,
the worker and the grader are still separate processes with their own pipes, environment and exit code. But
each process id is a launcher's, so a test that looks at the processes themselves needs the `cold` marker.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

PYTHON = sys.executable
_HERE = Path(__file__).parent


@contextmanager
def warm_python(whole_suite):
    """The command to use in place of Python. Only a whole suite repays importing the heavy libraries too."""
    if sys.platform != "linux":
        yield PYTHON
        return
    # Not pytest's own folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        launcher = Path(folder, "python")
        launcher.write_text(
            f"#!{os.path.realpath(PYTHON)} -IS\n"
            f"import sys; sys.path.append({str(_HERE)!r})\n"
            f"import launcher; launcher.main({PYTHON!r}, {listener.getsockname()!r})\n"
        )
        launcher.chmod(0o700)
        command = [PYTHON, "-P", _HERE / "forks.py", str(listener.fileno()), *["--heavy"] * whole_suite]
        options = {"stdin": subprocess.PIPE, "pass_fds": [listener.fileno()], "start_new_session": True}
        with subprocess.Popen(command, **options):
            listener.close()
            if whole_suite:
                # Waits for the imports here, so that they count against no test's patience.
                subprocess.run([launcher, "-m", "console", "--help"], stdout=subprocess.DEVNULL, check=True)
            yield str(launcher)
