"""The parent's part of a reload: it reads the policy again, checks it as at a start, and tells the worker."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from console.errors import message_of
from console.events import Reloaded
from console.tasks import ReloadOrder, ServeTask

Replan = Callable[[], tuple[ServeTask, list[str]]]


class Reloader:
    """Reloads take turns. All that were asked for while one was under way are served by the next."""

    def __init__(self, replan: Replan) -> None:
        self._replan = replan
        self.planned: tuple[ServeTask, list[str]] | None = None
        """The task that the worker was last asked to load, with its warnings."""
        # Only this kind of queue may be written to from a signal handler.
        self._asked: queue.SimpleQueue[Future[Reloaded] | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Reloaded | None] = queue.SimpleQueue()

    def ask(self) -> Future[Reloaded]:
        future: Future[Reloaded] = Future()
        self._asked.put(future)
        return future

    def start(self, send: Callable[[ReloadOrder], None]) -> None:
        """On a thread, since checking a policy can take seconds, and the worker's events must still be read."""
        threading.Thread(target=self._serve, args=(send,), name="reloads", daemon=True).start()

    def finished(self, result: Reloaded) -> None:
        self._results.put(result)

    def close(self) -> None:
        self._asked.put(None)
        self._results.put(None)

    def _serve(self, send: Callable[[ReloadOrder], None]) -> None:
        while True:
            waiting = [self._asked.get()]
            waiting += [self._asked.get() for _ in range(self._asked.qsize())]
            if None in waiting:
                return
            send(self._order())
            if (result := self._results.get()) is None:
                return
            for future in filter(None, waiting):
                future.set_result(result)

    def _order(self) -> ReloadOrder:
        try:
            self.planned = self._replan()
        except Exception as error:
            return ReloadOrder(None, message_of(error))
        return ReloadOrder(self.planned[0])
