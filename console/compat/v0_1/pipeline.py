"""The batch run's routing, which is now the routing policy's."""

from collections.abc import Mapping

from console.config.job import Job
from console.pipeline.question import QuestionAnswerer
from console.pipeline.side import CachedSide
from console.records import Side
from console.routers.base import Router
from console.routing.device_watch import DeviceWatch
from console.routing.policy import RoutingPolicy
from console.routing.scoring import scorer_of


class Pipeline(QuestionAnswerer):
    def __init__(
        self, job: Job, router: Router, lanes: Mapping[Side, CachedSide], watch: DeviceWatch | None = None
    ) -> None:
        super().__init__(job, RoutingPolicy(job, scorer_of(router, watch)), lanes)
