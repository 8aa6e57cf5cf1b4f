"""Exit codes. Scripts depend on them."""

DONE = 0
FAILED = 1
"""A run failed, has `error` outcomes, or could not start while others of its sweep did."""
BAD_INPUT = 2
"""Nothing was started."""
NOT_MET = 3
"""The command worked, but a run does not meet a `--require`, or the traffic has drifted."""
INTERRUPTED = 130
