"""The what-ifs that `tune` and `report` share, from their flags."""

from argparse import Namespace

from console.config.sides import Price
from console.config.tuning import WhatIf
from console.records import SIDES


def what_if_of(arguments: Namespace) -> WhatIf:
    given = {side: getattr(arguments, f"{side}_price") for side in SIDES}
    prices = {side: Price(input=price[0], output=price[1]) for side, price in given.items() if price}
    return WhatIf(prices, arguments.rtt_ms, arguments.bandwidth_mbps)
