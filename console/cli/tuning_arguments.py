"""The flags of `tune` and `report`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from console.config.values import confidence, number, path, price, share, whole_count
from console.records import SIDES


def add_tune(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=path, metavar="DIR", help="write DIR/policy.yaml")
    target = parser.add_argument_group("the target (default: --keep 0.95)").add_mutually_exclusive_group()
    target.add_argument("--keep", type=share, metavar="SHARE", help="keep this much of the cloud's accuracy")
    target.add_argument(
        "--max-cloud", type=share, metavar="SHARE", help="send at most this much to the cloud"
    )
    target.add_argument(
        "--max-cost", type=number(float, True), metavar="USD", help="spend at most this on 1,000 questions"
    )
    about = "meet the target on new traffic at least this often, such as 0.95"
    parser.add_argument("--confidence", type=confidence, metavar="SHARE", help=about)
    about = "give the monthly bill (default: the rate in a log's timestamps)"
    parser.add_argument("--requests-per-month", type=whole_count, metavar="N", help=about)
    limits = parser.add_argument_group("limits, above which a candidate is left out")
    limits.add_argument("--max-latency", type=number(float), metavar="SECONDS", help="on the p95 latency")
    limits.add_argument("--max-memory", type=number(float), metavar="GIB", help="on the edge's peak memory")
    table = parser.add_argument_group("recorded outcomes, in place of inference")
    table.add_argument("--table", type=path, metavar="PATH", help="a file, or a folder of them")
    about = "whether an edge model was right; repeat it to choose among several"
    table.add_argument("--edge", action="append", metavar="COLUMN", help=about)
    table.add_argument("--cloud", metavar="COLUMN", help="whether the cloud model was right")
    about = "fit and choose on this many questions, and report on the rest (default: cross-fit on all)"
    parser.add_argument("--train-size", type=number(int), metavar="N", help=about)
    parser.add_argument(
        "--seed",
        type=number(int, True),
        default=0,
        metavar="N",
        help="of the folds and the split (default: 0)",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the plan and stop")
    add_cache_mode(
        parser, "--cache-only", "only", "load no model and call no API; leave out what is not cached"
    )
    _add_what_ifs(parser)


def add_cache_mode(parser: Any, flag: str, mode: str, about: str) -> None:
    parser.add_argument(flag, action="store_const", const=mode, dest="cache_mode", default="use", help=about)


def check_tune(parser: ArgumentParser, arguments: Namespace) -> None:
    given = [bool(arguments.table), bool(arguments.edge), bool(arguments.cloud)]
    if any(given) and not all(given):
        parser.error("--table, --edge and --cloud go together")
    if arguments.table and arguments.dry_run:
        parser.error("a table needs no inference, so there is no plan. Drop --dry-run")
    if arguments.table and arguments.overrides and not arguments.job:
        parser.error("--set changes a job, and none is given. For a price, use --cloud-price")


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="*", type=number(int), metavar="RUN", help="their ids (default: all); two are compared"
    )
    parser.add_argument("--csv", type=path, metavar="FILE", help="write the leaderboard for a spreadsheet")
    parser.add_argument("--html", type=path, metavar="FILE", help="write one self-contained page")
    parser.add_argument(
        "--markdown", type=path, metavar="FILE", help="write the decision and the tables as Markdown"
    )
    parser.add_argument(
        "--answers", action="store_true", help="put the missed questions and their replies in those files"
    )
    _add_what_ifs(parser)


def _add_what_ifs(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what-ifs, which are simulated")
    for side in SIDES:
        group.add_argument(
            f"--{side}-price", type=price, metavar="IN,OUT[,CACHED]", help="USD for a million tokens"
        )
    group.add_argument(
        "--rtt-ms", type=number(float, True), metavar="MS", help="more round-trip time to the cloud"
    )
    group.add_argument(
        "--bandwidth-mbps", type=number(float), metavar="MBIT", help="of the link to the cloud"
    )
