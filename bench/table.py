"""Turns a saved run into a table."""

from typing import Any

from bench.case import Case
from bench.cases import CASES, OURS, OURS_ON_AVX2
from bench.contenders import CONTENDERS

HEADINGS = ["Case", "Data", "Ours", "Peers, fastest first", "Ratio", "On AVX2", "Target", "Met"]


def duration(seconds: float) -> str:
    for unit, size in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def targets(case: Case, ours: dict[str, Any], ratio: float | None) -> dict[str, bool | None]:
    """Whether each target is met; None if it was not measured."""
    met: dict[str, bool | None] = {}
    if case.ratio:
        met[f"{round(case.ratio, 2):g}x"] = None if ratio is None else ratio >= case.ratio
    limits = [
        (case.seconds, "seconds", duration),
        (case.kernel_seconds, "kernel_seconds", lambda limit: f"{duration(limit)} in kernels"),
        (case.megabytes and case.megabytes * 1e6, "peak_bytes", megabytes),
    ]
    for limit, key, describe in limits:
        if limit:
            met[describe(limit)] = None if ours.get(key) is None else ours[key] <= limit
    return met


def megabytes(count: float) -> str:
    return f"{count / 1e6:.{0 if count > 1e7 else 1}f} MB"


def describe_ours(case: Case, ours: dict[str, Any], device: str) -> str:
    if "error" in ours:
        return "failed"
    parts = [duration(ours["seconds"])]
    if ours.get("kernel_seconds"):
        parts.append(f"{duration(ours['kernel_seconds'])} in kernels")
    if ours.get("peak_bytes") is not None:
        parts.append(megabytes(ours["peak_bytes"]))
    if case.measure_memory and device == "cpu":
        parts.append(f"{ours['busy_threads']:.1f} threads busy")
    if case.threads:
        parts.append(f"{case.threads} thread each")
    return ", ".join(parts)


def peers_of(row: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: f for name, f in row["figures"].items() if name not in (OURS, OURS_ON_AVX2)}


def ratio_of(row: dict[str, Any], contender: str) -> float | None:
    """The fastest peer's time over this contender's."""
    times = [figures["seconds"] for figures in peers_of(row).values() if "seconds" in figures]
    seconds = row["figures"].get(contender, {}).get("seconds")
    return min(times) / seconds if times and seconds else None


def cells(row: dict[str, Any], device: str) -> list[str]:
    case, ours = CASES[device][row["case"]], row["figures"][OURS]
    labelled = {CONTENDERS[name].label: figures for name, figures in peers_of(row).items()}
    times = sorted((f["seconds"], label) for label, f in labelled.items() if "seconds" in f)
    listed = [f"{label} {duration(seconds)}" for seconds, label in times]
    listed += [f"{label} failed" for label, figures in labelled.items() if "error" in figures]
    ratios = [ratio_of(row, contender) for contender in (OURS, OURS_ON_AVX2)]
    met = targets(case, ours, ratios[0])
    return [
        case.name,
        row["data"],
        describe_ours(case, ours, device),
        ", ".join(listed),
        *(f"{ratio:.{2 if ratio < 10 else 1}f}x" if ratio else "" for ratio in ratios),
        ", ".join(met),
        ", ".join({True: "yes", False: "NO", None: "?"}[each] for each in met.values()),
    ]


def failures(run: dict[str, Any]) -> list[tuple[str, str, str]]:
    return [
        (row["case"], contender, figures["error"])
        for row in run["rows"]
        for contender, figures in row["figures"].items()
        if "error" in figures
    ]


def render(run: dict[str, Any], markdown: bool = False) -> str:
    rows = [HEADINGS, *(cells(row, run["device"]) for row in run["rows"])]
    if not any(OURS_ON_AVX2 in row["figures"] for row in run["rows"]):
        column = HEADINGS.index("On AVX2")
        rows = [row[:column] + row[column + 1 :] for row in rows]
    if markdown:
        rows.insert(1, ["---"] * len(rows[0]))
        lines = [f"| {' | '.join(row)} |" for row in rows]
    else:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    facts = [f"- {name}: {value}" for name, value in run["machine"].items() if value]
    problems = [f"- {case}, {contender}: {error}" for case, contender, error in failures(run)]
    return "\n\n".join("\n".join(block) for block in (facts, lines, problems) if block)
