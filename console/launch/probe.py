"""Asks a worker what this machine can run, since the operator's process imports no engine itself."""

import threading

from pydantic import TypeAdapter

from console.errors import OperatorError
from console.files import scratch_folder
from console.launch.process import WorkerProcess
from console.store.location import first_error
from console.tasks import Machine, ProbeTask


class Prober:
    """Remembers what it found, because the console plans again after every edit."""

    def __init__(self) -> None:
        self._found: dict[bool, Machine] = {}
        self._lock = threading.Lock()
        self._stop = threading.Event()

    def machine(self, with_vllm: bool = False) -> Machine:
        with self._lock:
            if found := self._found.get(True) or self._found.get(with_vllm):
                return found
            self._found[with_vllm] = self._ask(ProbeTask(with_vllm))
            return self._found[with_vllm]

    def stop(self) -> None:
        self._stop.set()

    def _ask(self, task: ProbeTask) -> Machine:
        with scratch_folder() as folder:
            log = folder / "probe.log"
            with WorkerProcess(task, log) as worker:
                lines = list(worker.lines(self._stop))
            if not lines:
                cause = first_error(log) or f"it {worker.how_it_ended()}"
                raise OperatorError(f"the check of this machine's engines failed: {cause}. Reinstall torch.")
        return TypeAdapter(Machine).validate_json(lines[0])
