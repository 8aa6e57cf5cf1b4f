"""Key bindings. A command's `about` is its line in the help and in the command palette."""

from textual.binding import Binding, BindingType

ARROWS_MOVE_FOCUS: list[BindingType] = [
    Binding("down", "app.focus_next", show=False),
    Binding("up", "app.focus_previous", show=False),
]


def shown_key(key: str, action: str, title: str, about: str, priority: bool = False) -> Binding:
    """A command that is also listed in the key bar."""
    return Binding(key, action, title, tooltip=about, priority=priority)


def hidden_key(key: str, action: str, title: str, about: str, priority: bool = False) -> Binding:
    return Binding(key, action, title, tooltip=about, priority=priority, show=False)
