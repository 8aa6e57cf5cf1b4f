"""Asks a worker what this machine can run, since the operator's process imports no engine itself."""

import threading

from pydantic import TypeAdapter

from console.errors import OperatorError
from console.files import scratch_folder
from console.launch.process import WorkerProcess
from console.store.location import first_error
from console.tasks import ClusterFacts, ClusterTask, Machine, ProbeTask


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
            line = self._ask(ProbeTask(with_vllm), "this machine's engines", "Reinstall torch.")
            self._found[with_vllm] = TypeAdapter(Machine).validate_json(line)
            return self._found[with_vllm]

    def cluster(self, address: str) -> ClusterFacts:
        line = self._ask(ClusterTask(address), "the cluster", "Check it with `ray status`.")
        return TypeAdapter(ClusterFacts).validate_json(line)

    def stop(self) -> None:
        self._stop.set()

    def _ask(self, task: ProbeTask | ClusterTask, subject: str, fix: str) -> bytes:
        with scratch_folder() as folder:
            log = folder / "probe.log"
            with WorkerProcess(task, log) as worker:
                lines = list(worker.lines(self._stop))
            if not lines:
                cause = first_error(log) or f"it {worker.how_it_ended()}"
                raise OperatorError(f"the check of {subject} failed: {cause}. {fix}")
        return lines[0]
