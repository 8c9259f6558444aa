"""Write a small copy of a checkpoint, with the weights but not the state of training."""

import argparse
from pathlib import Path

from gdpnet.cli.output import print_summary
from gdpnet.trained import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def run(args: argparse.Namespace) -> None:
    load(args.checkpoint, "cpu").export(args.out, overwrite=args.overwrite)
    print_summary({"file": str(args.out), "bytes": args.out.stat().st_size}, args.json)
