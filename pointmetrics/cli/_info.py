"""Show the versions, the SIMD level in use and the CUDA architectures built."""

import argparse

import pointmetrics as pm
from pointmetrics.cli._output import print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none but --json."""


def run(args: argparse.Namespace) -> None:
    info = pm.info()
    if args.json:
        print_json(info)
        return
    simd = f"{info['simd']} (available: {', '.join(info['simd_levels'])})"
    print_table(
        {
            "pointmetrics": info["pointmetrics"],
            "Python": info["python"],
            "torch": info["torch"],
            "SIMD level": simd if info["simd"] else "none: the CPU kernels are not built",
            "Threads": str(info["threads"]),
            "CUDA architectures": ", ".join(info["cuda_architectures"])
            or "none: this is a CPU build",
            "GPUs": ", ".join(info["cuda_devices"]) or "none visible to torch",
        }
    )
