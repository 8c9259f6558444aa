"""Times each CUDA path on this card, and writes csrc/cuda/tuning.cuh with its table refilled."""

import argparse
import functools
import math
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import least_squares

import pointmetrics as pm
from bench import clouds
from bench.runner import ROOT
from pointmetrics import _backends

HEADER = ROOT / "csrc" / "cuda" / "tuning.cuh"
ENTRY = re.compile(r"(?<=constexpr double )(k\w+) = ([^;]+);")
Table = dict[str, float]


class Search(NamedTuple):
    """Both ways at k = 1, as in Chamfer, and from x to y above."""

    path: str
    batch: int
    queries: int
    candidates: int
    dim: int = 3
    k: int = 1

    def picoseconds(self, table: Table) -> float:
        """The header's model, less what every call costs."""
        both_ways, points = self.k == 1, self.batch * (self.queries + self.candidates)
        queries = points if both_ways else self.batch * self.queries
        distances = self.batch * self.queries * self.candidates
        if self.path == "brute" and both_ways:
            return distances * table["kBruteDistance"]
        if self.path == "brute":
            key = table["kSortedKey"] + self.dim * table["kSortedAxis"]
            return table["kSortLaunches"] + distances * key
        lists = max(queries, table["kFewestLists"]) * self.k**2 * table["kListRanks"]
        lists = lists if self.k > 32 else 0
        if self.path == "wide":
            distance = table["kWideDistance"] + math.ceil(self.dim / 4) * 4 * table["kWideAxis"]
            return lists + (1 + both_ways) * distances * distance
        query = table["kTreeNearest" if both_ways else "kTreeQuery"]
        query *= table["kTreeGrowth"] ** max(self.dim - 3, 0)
        return lists + table["kTreeLaunches"] + points * table["kTreePoint"] + queries * query


def searches() -> Iterator[Search]:
    for batch, points in [(1, 512), (32, 2048), (32, 4096), (8, 16384), (1, 65536)]:
        yield Search("brute", batch, points, points)
        for path in ("tree", "wide"):
            for dim, k in [(3, 1), (3, 16), (6, 1), (6, 16)]:
                yield Search(path, batch, points, points, dim, k)
    for candidates in (250_000, 1_000_000):
        yield Search("tree", 1, 512, candidates, k=16)
    for path in ("brute", "wide"):
        for queries, candidates in [(16, 2048), (256, 8192), (8192, 2048), (16384, 4096)]:
            for dim, k in [(3, 256), (3, 1024), (32, 1024)]:
                yield Search(path, 1, queries, candidates, dim, k)


def fit_costs(seconds: dict[Search, float], table: Table) -> Table:
    """The costs that best predict the times' logarithms. One that no time bears on stays put."""
    names = ["call", *table]
    start = np.log([min(seconds.values()) * 1e12, *table.values()])

    def errors(logarithms: np.ndarray) -> np.ndarray:
        trial = dict(zip(names, np.exp(logarithms), strict=True))
        ratios = [(trial["call"] + s.picoseconds(trial)) / 1e12 / t for s, t in seconds.items()]
        return np.concatenate([np.log(ratios), (logarithms - start) / 100])

    fitted = least_squares(errors, start, bounds=(start - 10, start + 10)).x
    print(f"The model is off by a factor of at most {np.exp(abs(errors(fitted)).max()):.2f}")
    return dict(zip(table, np.exp(fitted[1:]), strict=True))


def least_winning_size(sizes: Sequence[int], wins: Callable[[int], bool]) -> int:
    """The size from which a path always wins; twice the last if it loses there."""
    least = 2 * sizes[-1]
    for size in reversed(sizes):
        if not wins(size):
            break
        least = size
    return least


class Sweep:
    def __init__(self, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.module = _backends.select(self.points(1, 1, 1)[0])[0]
        if self.module is None:
            raise SystemExit("the kernels are not built")

    def points(self, batch: int, size: int, dim: int) -> list[torch.Tensor]:
        """Two batches. In 3-D they are surfaces, on which boxes prune as they do in practice."""
        if self.dry_run:
            batch, size = 1, min(size, 64)
        made = clouds.shapes(batch, size) if dim == 3 else clouds.features(batch, size, dim)
        return [torch.tensor(side, device="cpu" if self.dry_run else "cuda") for side in made[:2]]

    def seconds(self, path: str, call: Callable[[], object]) -> float:
        def timed(calls: int) -> float:
            start = time.perf_counter()
            for _ in range(calls):
                call()
            if not self.dry_run:
                torch.cuda.synchronize()
            return (time.perf_counter() - start) / calls

        with _backends.override(self.module, path):
            timed(1)
            calls = 1 if self.dry_run else math.ceil(0.02 / timed(1))
            return statistics.median(timed(calls) for _ in range(3))

    def search(self, search: Search) -> float:
        x, y = self.points(search.batch, max(search.queries, search.candidates), search.dim)
        x, y = x[:, : search.queries].contiguous(), y[:, : search.candidates].contiguous()
        call = pm.nearest if search.k == 1 else functools.partial(pm.knn, k=search.k)
        return self.seconds(search.path, lambda: call(x, y))

    def wins(self, path: str, call: Callable[[], object]) -> bool:
        return self.seconds(path, call) < self.seconds("brute", call)

    def sampling_wins(self, path: str, batch: int, size: int, dim: int, count: int) -> bool:
        x = self.points(batch, size, dim)[0]
        return self.wins(path, lambda: pm.farthest_points(x, min(count, x.shape[1])))

    def matching_wins(self, size: int) -> bool:
        x, y = self.points(8, size, 3)
        return self.wins("tree", lambda: pm.match(x, y))

    def sizes(self) -> Table:
        ladders = {  # in 4-D no cloud fits the registers
            "kPrunedSamplingPoints": (9, 16, lambda n: self.sampling_wins("tree", 32, n, 4, 512)),
            "kPrunedSamples": (2, 9, lambda n: self.sampling_wins("tree", 8, 32768, 3, n)),
            "kSharedSamplingCoordinates": (
                13,
                21,
                lambda n: self.sampling_wins("wide", 1, n // 16, 16, 256),
            ),
            "kWholeCardMatchingPoints": (9, 14, self.matching_wins),
        }
        return {
            name: least_winning_size([2**power for power in range(first, last + 1)], wins)
            for name, (first, last, wins) in ladders.items()
        }


def read_table(header: str) -> Table:
    return {name: float(value) for name, value in ENTRY.findall(header)}


def refilled(header: str, table: Table, source: str) -> str:
    def entry(found: re.Match) -> str:
        value = table[found[1]]
        return f"{found[1]} = {value if isinstance(value, int) else format(value, '.3g')};"

    return re.sub(r"(?<=// Source: ).*", lambda _: f"{source}.", ENTRY.sub(entry, header))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gpu_tuning", description=__doc__)
    parser.add_argument("--out", type=Path, help="default: the header itself")
    parser.add_argument("--dry-run", action="store_true", help="tiny clouds, on the CPU")
    options = parser.parse_args()
    if options.dry_run and not options.out:
        parser.error("a dry run's figures mean nothing, so give it --out")
    if not options.dry_run and not torch.cuda.is_available():
        parser.error("torch sees no GPU")

    header, sweep = HEADER.read_text(), Sweep(options.dry_run)
    before = read_table(header)
    after = fit_costs({search: sweep.search(search) for search in searches()}, before)
    after |= sweep.sizes()
    for name in before:
        print(f"{name:28}{before[name]:10.3g} ->{after[name]:10.3g}")
    card = "the CPU, in a dry run" if options.dry_run else torch.cuda.get_device_name()
    file = options.out or HEADER
    file.write_text(refilled(header, after, f"measured on {card}"))
    print(f"Wrote {file}")


if __name__ == "__main__":
    main()
