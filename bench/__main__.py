"""Times pointmetrics against every installed peer, prints a table and saves the run as JSON."""

import argparse
import json
import sys
import time
from pathlib import Path

from bench import machine, runner, table
from bench.cases import CASES, OURS
from bench.contenders import CONTENDERS


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="run the cases whose names start with one of these (default: all)")
    add("--list", action="store_true", help="print the cases and their peers, and stop")
    add("--device", choices=list(CASES), help="default: cuda if there is a GPU")
    add("--threads", type=int, default=machine.usable_cores(), help="default: all")
    add("--peers", nargs="*", choices=list(CONTENDERS)[1:], metavar="PEER", help="only these")
    add("--seconds", type=float, default=1.0, help="time spent on each measurement (default: 1)")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--plot", type=Path, metavar="PNG", help="also draw the ratios")
    add("--json", type=Path, help="where to save the run (default: under results/)")
    add("--show", type=Path, metavar="JSON", help="print a saved run, and stop")
    return parser


def report(run: dict, options: argparse.Namespace) -> None:
    print(table.render(run, options.markdown))
    if options.plot:
        from bench import plot

        plot.draw(run, options.plot)


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.show:
        report(json.loads(options.show.read_text()), options)
        return 0
    import torch

    device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    for prefix in options.cases:
        if not any(name.startswith(prefix) for name in CASES[device]):
            parser.error(f"no {device} case starts with {prefix!r}; see --list")
    prefixes = tuple(options.cases or [""])
    cases = [case for name, case in CASES[device].items() if name.startswith(prefixes)]
    if options.list:
        print("\n".join(f"{case.name:34}{' '.join(case.peers)}".rstrip() for case in cases))
        return 0
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    if options.threads < 1:
        parser.error("--threads must be at least 1")

    allowed = CONTENDERS if options.peers is None else options.peers
    wanted = [peer for peer in allowed if any(peer in case.peers for case in cases)]
    peers = [peer for peer in wanted if runner.installed(peer)]
    levels = [name for name in runner.lower_levels(device) if name in allowed]
    run = {
        "device": device,
        "machine": machine.describe(device, options.threads, peers, set(wanted) - set(peers)),
        "rows": runner.run(cases, levels + peers, device, options.threads, options.seconds),
    }
    file = options.json or runner.ROOT / "results" / time.strftime(f"{device}-%Y%m%d-%H%M%S.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(run, indent=1))
    report(run, options)
    print(f"Saved {file}", file=sys.stderr)
    # A peer that cannot run is its own trouble. One that disagrees may be ours.
    ours = [OURS, *levels]
    return any(who in ours or "disagrees" in error for _, who, error in table.failures(run))


if __name__ == "__main__":
    sys.exit(main())
