"""Builds the backend that some settings name. Each is imported on first use, since each is slow to import."""

from console.backends.base import Backend
from console.config.sides import ApiSettings, HuggingFaceSettings, SideSettings
from console.config.vllm import VllmSettings


def create_backend(settings: SideSettings) -> Backend:
    if isinstance(settings, HuggingFaceSettings):
        from console.backends.huggingface import HuggingFaceBackend

        return HuggingFaceBackend(settings)
    if isinstance(settings, VllmSettings):
        from console.backends.vllm import VllmBackend

        return VllmBackend(settings)
    if isinstance(settings, ApiSettings):
        from console.backends.api import ApiBackend

        return ApiBackend(settings)
    raise TypeError(f"no backend is built for {type(settings).__name__}")
