"""What every dialog shares."""

from typing import TypeVar

from textual.await_complete import AwaitComplete
from textual.screen import ModalScreen

Result = TypeVar("Result")


class Dialog(ModalScreen[Result]):
    _dismissed = False

    def dismiss(self, result: Result | None = None) -> AwaitComplete:
        """Once only. Over a slow link two keys arrive together, and the second would close the screen below."""
        if self._dismissed:
            return AwaitComplete()
        self._dismissed = True
        return super().dismiss(result)
