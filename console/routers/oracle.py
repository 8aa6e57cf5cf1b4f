"""The oracle: the best that any router could do with these two models."""

from console.routers.base import RouterInput


class OracleRouter:
    def score(self, clues: RouterInput) -> float:
        assert clues.right is not None
        return float(clues.right["cloud"] and not clues.right["edge"])
