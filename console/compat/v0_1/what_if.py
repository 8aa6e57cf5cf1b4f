"""`console.cli.what_if`."""

from argparse import Namespace

from console.config.tuning import WhatIf


def what_if_of(arguments: Namespace) -> WhatIf:
    return WhatIf.of(vars(arguments))
