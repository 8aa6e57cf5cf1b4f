"""Makes the detector that a job's rules call for."""

from functools import lru_cache
from typing import TYPE_CHECKING

from console.config.rules import RuleSettings

if TYPE_CHECKING:
    from console.privacy.detector import Detector


@lru_cache(maxsize=4)
def detector_for(rules: RuleSettings) -> "Detector | None":
    if rules.private is None:
        return None
    # Imported here, because its libraries take a while to load and most jobs have no use for them.
    from console.privacy.detector import Detector

    return Detector(rules.private)
