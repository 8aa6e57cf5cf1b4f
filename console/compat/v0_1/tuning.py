"""The search for a router, under its old names."""

from console.tuning.search import RouterSearch

yardsticks = RouterSearch.baselines
