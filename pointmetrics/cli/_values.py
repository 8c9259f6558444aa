"""The kinds of value that options take."""

import argparse
import math

import torch


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    if int(text) >= 2**63:
        raise argparse.ArgumentTypeError("must be below 2^63")
    return int(text)


def positive_count(text: str) -> int:
    if whole_number(text) == 0:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def comma_list(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def device_name(text: str) -> torch.device:
    kind, _, index = text.partition(":")
    if text not in ("cpu", "cuda") and not (kind == "cuda" and index.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    return torch.device(text)
