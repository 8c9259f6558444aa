"""Times both commands as a shell runs them, beside a Python that only imports torch."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench import clouds
from bench.table import duration

ROUNDS = 5
COMMANDS = {
    "python -c 'import torch'": ["-c", "import torch"],
    "python -c 'import pointmetrics'": ["-c", "import pointmetrics"],
} | {
    line: ["-m", *line.split()]
    for line in (
        "pointmetrics info",
        "pointmetrics compare a2048.xyz b2048.xyz",
        "pointmetrics compare a100000.xyz b100000.xyz",
        "pointmetrics compare a1000000.xyz b1000000.xyz",
        "pointmetrics compare a1000000.npy b1000000.npy",
        "pointmetrics evaluate a100 b100",
        "gdpnet classify a2048.xyz",
        "gdpnet classify a100",
        "gdpnet sample --class chair --out chair.ply",
    )
}


def write_inputs(folder: Path) -> None:
    for points in (2048, 100_000, 1_000_000):
        for side, batch in zip("ab", clouds.shapes(1, points)[:2], strict=True):
            np.save(folder / f"{side}{points}.npy", batch[0])
            np.savetxt(folder / f"{side}{points}.xyz", batch[0], "%.6f")
    for side, batch in zip("ab", clouds.shapes(100, 2048)[:2], strict=True):
        (folder / f"{side}100").mkdir()
        for i, cloud in enumerate(batch):
            np.savetxt(folder / f"{side}100" / f"{i}.xyz", cloud, "%.6f")


def seconds(arguments: list[str], folder: str) -> float:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=True
    )
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        rounds = [[seconds(one, folder) for one in COMMANDS.values()] for _ in range(ROUNDS)]
    print("| Command | Time |\n| --- | --- |")
    for line, median in zip(COMMANDS, np.median(rounds, 0), strict=True):
        print(f"| `{line}` | {duration(median)} |")


if __name__ == "__main__":
    main()
