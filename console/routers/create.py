"""Builds the router that some settings name."""

from console.config.routers import (
    CloudOnlySettings,
    EdgeOnlySettings,
    OracleSettings,
    RandomSettings,
    RouterSettings,
)
from console.routers.base import Router
from console.routers.fixed import FixedRouter
from console.routers.oracle import OracleRouter
from console.routers.random import RandomRouter


def create_router(settings: RouterSettings) -> Router:
    match settings:
        case EdgeOnlySettings():
            return FixedRouter(0.0)
        case CloudOnlySettings():
            return FixedRouter(1.0)
        case RandomSettings():
            return RandomRouter(settings.seed)
        case OracleSettings():
            return OracleRouter()
    raise TypeError(f"no router is built for {type(settings).__name__}")
