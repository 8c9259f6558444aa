import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest
import torch

import pointmetrics as pm
from pointmetrics import _backends


def test_importing_and_training_load_nothing_heavy():
    script = """
import sys, torch
before = set(sys.modules)
import pointmetrics as pm
pm.gps_loss(torch.rand(9, 3, requires_grad=True), torch.rand(9, 3)).backward()
heavy = {"torch._dynamo", "matplotlib", "trimesh", "h5py", "scipy", "pointmetrics._cuda"}
print(sorted(heavy & (set(sys.modules) - before)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_best_simd_level_is_used_unless_another_is_named(monkeypatch):
    monkeypatch.delenv("POINTMETRICS_SIMD", raising=False)
    levels = pm.info()["simd_levels"]
    assert levels[0] == "baseline" and pm.info()["simd"] == levels[-1]
    monkeypatch.setenv("POINTMETRICS_SIMD", "baseline")
    assert _backends._cpu_module.__wrapped__().__name__ == "pointmetrics._cpu_baseline"


def test_a_level_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(_backends.load("_cpu_baseline"), "targets", lambda: ["baseline"])
    monkeypatch.setenv("POINTMETRICS_SIMD", "avx512")
    with pytest.raises(RuntimeError, match=r"POINTMETRICS_SIMD=avx512 .* choices are: baseline"):
        pm.info()


@pytest.fixture
def without_cuda_kernels(monkeypatch):
    load = _backends.load
    monkeypatch.setattr(_backends, "load", lambda name: None if name == "_cuda" else load(name))
    _backends._cuda_module.cache_clear()
    yield
    _backends._cuda_module.cache_clear()


def test_a_build_without_nvcc_warns_once_and_uses_the_twin(without_cuda_kernels):
    on_gpu = SimpleNamespace(is_cpu=False, is_cuda=True)
    with pytest.warns(UserWarning, match="without CUDA kernels.*pip install"):
        assert _backends.select(on_gpu)[0] is None
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert _backends.select(on_gpu)[0] is None
    assert pm.info()["cuda_architectures"] == []


def test_other_devices_use_the_twin():
    assert _backends.select(torch.empty(1, device="meta"))[0] is None


def test_the_default_device_and_dtype_do_not_matter(backend):
    x, y = backend.randn(2, 5, 3), backend.randn(2, 6, 3)

    def results():
        options = {"x_lengths": [5, 2], "alpha": x[0].abs()}
        return pm.gps_loss(x, y, **options), pm.hausdorff(x, y), pm.pairwise(x)

    expected = results()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            torch.testing.assert_close(results(), expected, rtol=0, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)
