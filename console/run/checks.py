"""What would stop a side from generating, found before anything is loaded or paid for."""

from importlib.util import find_spec

from console.config.sides import OPENAI_URL, ApiSettings, SideSettings

_PACKAGES = {"huggingface": ("torch", "transformers"), "api": ("openai",)}


def obstacle(settings: SideSettings) -> str | None:
    if missing := [name for name in _PACKAGES[settings.backend] if find_spec(name) is None]:
        return (
            f"the {settings.backend} backend needs {missing[0]}. Install it: pip install {' '.join(missing)}"
        )
    return _key_obstacle(settings) if isinstance(settings, ApiSettings) else None


def _key_obstacle(settings: ApiSettings) -> str | None:
    if key := settings.key():
        sendable = key.isascii() and key.isprintable()
        return None if sendable else f"{settings.key_env} holds characters that no key has. Set it again."
    if settings.base_url == OPENAI_URL or (settings.api_key_env and not settings.on_this_machine):
        return (
            f"{settings.key_env or 'api_key_env'} is not set, and {settings.host} needs a key. Set it first."
        )
    return None


def caution(settings: SideSettings) -> str | None:
    if isinstance(settings, ApiSettings) and settings.api_key_env and not settings.key():
        return f"{settings.api_key_env} is not set, so requests to {settings.host} carry no key."
    return None
