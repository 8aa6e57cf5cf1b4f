"""Stands in for a forked process: it hands over its pipes, passes signals on, and ends as that process does.

It runs once for every process, so it imports next to nothing.
"""

import marshal
import os
import signal
import socket
import sys

MODULES = (
    "console",
    "console.worker",
    "console.graders.child",
    "vllm.entrypoints.launchers.api_server.entry",
)


def main(python, address):
    arguments = sys.argv[1:]
    safe_path = arguments[:1] == ["-P"]
    words = arguments[safe_path:]
    # multiprocessing starts vLLM's engine and its workers.
    if words[:2] in (["-m", module] for module in MODULES) or "--multiprocessing-fork" in words:
        pipes = [number for number in map(int, os.listdir("/proc/self/fd")) if _is_open(number)]
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(address)
            socket.send_fds(server, [b"\0"], pipes)
            request = (pipes, dict(os.environ), sys.argv[0], os.getcwd(), safe_path, words)
            server.sendall(marshal.dumps(request))
            if server.recv(1) == b"+":
                _follow(server, pipes)
    os.execv(python, [python, *arguments])


def _is_open(number):
    """The listing also names the descriptor that it was read through."""
    return os.path.lexists(f"/proc/self/fd/{number}")


def _follow(server, pipes):
    for pipe in pipes:
        os.close(pipe)  # Whoever is at the other end must see it when the forked process closes its own.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: server.send(bytes([number])))
    code = int(server.recv(8))
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)
