"""The sweep that refills csrc/cuda/tuning.cuh."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def tuning(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("bench.gpu_tuning")


def test_the_fit_finds_the_costs_of_another_card(tuning):
    table = tuning.read_table(tuning.HEADER.read_text())
    costs = list(table)[: list(table).index("kPrunedSamplingPoints")]
    card = table | {name: table[name] * (0.5, 2, 3)[i % 3] for i, name in enumerate(costs)}
    seconds = {search: 2e-5 + search.picoseconds(card) / 1e12 for search in tuning.searches()}
    assert tuning.fit_costs(seconds, table) == pytest.approx(card, rel=0.05)


@pytest.mark.parametrize(("winners", "least"), [({1, 4, 8}, 4), ({1, 2, 4, 8}, 1), ({4}, 16)])
def test_a_path_must_win_at_every_larger_size(tuning, winners, least):
    assert tuning.least_winning_size([1, 2, 4, 8], winners.__contains__) == least


def test_a_dry_run_refills_the_table_alone(tuning, tmp_path):
    file = tmp_path / "tuning.cuh"
    command = [sys.executable, "-m", "bench.gpu_tuning", "--dry-run", "--out", file]
    subprocess.run(command, cwd=ROOT, check=True)
    before, after = tuning.HEADER.read_text(), file.read_text()
    assert tuning.read_table(after).keys() == tuning.read_table(before).keys()
    assert tuning.read_table(after) != tuning.read_table(before)
    assert "// Source: measured on the CPU, in a dry run.\n" in after
    assert after.split("}  // namespace tuned")[1] == before.split("}  // namespace tuned")[1]


def test_the_gpu_script_names_cases_that_a_card_and_a_dry_run_both_have(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from bench.cases import CASES
    from bench.gpu_report import BENCHMARKS

    for prefix in (prefix for step in BENCHMARKS.values() for prefix in step):
        assert all(any(name.startswith(prefix) for name in cases) for cases in CASES.values())
