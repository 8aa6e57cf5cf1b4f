"""Ends the worker's process group after the worker, even if it and its parent are both killed outright."""

import os
import subprocess
import sys
from functools import cache

# `read` returns when the worker's end of the pipe closes. SIGTERM comes first, so that Python's resource
# tracker, which ignores it, can outlive the rest and unlink their shared memory.
_SCRIPT = "trap '' TERM INT; read _; kill -TERM 0; sleep 1; kill -KILL 0"


@cache
def start_reaper() -> "subprocess.Popen[bytes] | None":
    """Once only. The cache also keeps the pipe from being collected, and so closed."""
    if sys.platform == "win32" or os.getpgrp() != os.getpid():
        return None
    return subprocess.Popen(["/bin/sh", "-c", _SCRIPT], stdin=subprocess.PIPE)
