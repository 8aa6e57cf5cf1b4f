"""Builds the router that some settings name, and says what it needs."""

from console.config import routers
from console.config.job import Job, Logprobs
from console.config.routers import CascadeSettings, LearnedSettings, Reads, RouterSettings
from console.records import Role
from console.routers.base import Router
from console.routers.bert import BertRouter
from console.routers.cascade import CascadeRouter
from console.routers.fixed import FixedRouter
from console.routers.learned import load_learned
from console.routers.oracle import OracleRouter
from console.routers.random import RandomRouter
from console.routers.resource import ResourceRouter


def create_router(settings: RouterSettings) -> Router:
    match settings:
        case routers.EdgeOnlySettings():
            return FixedRouter(0.0)
        case routers.CloudOnlySettings() | routers.SpeculativeSettings():
            return FixedRouter(1.0)
        case routers.RandomSettings():
            return RandomRouter(settings.seed)
        case routers.OracleSettings():
            return OracleRouter()
        case routers.BertSettings():
            return BertRouter()
        case routers.ResourceSettings():
            return ResourceRouter(settings)
        case routers.CascadeSettings():
            return CascadeRouter(settings.confidence)
        case routers.LearnedSettings(file=str(file)):
            return load_learned(file)
    raise TypeError(f"no router is built for {settings!r}")


def reads_of(settings: RouterSettings) -> Reads:
    if isinstance(settings, LearnedSettings) and settings.file:
        return load_learned(settings.file).reads
    return settings.reads or "question"


def logprobs_for(job: Job, side: Role) -> Logprobs:
    if side != "edge":
        return Logprobs.UNUSED
    router = job.router
    required = isinstance(router, CascadeSettings) or (
        isinstance(router, LearnedSettings) and router.file and load_learned(router.file).reads_logprobs
    )
    return Logprobs.REQUIRED if required else job.logprobs
