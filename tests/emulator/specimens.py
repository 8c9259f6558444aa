"""Runs the kernels of specimens.cu."""

import ctypes

from . import build


def run(name, *, broken=False, blocks=4, threads=64, shared_bytes=256, size=256):
    """The `size` integers, zero at first, that the kernel leaves behind."""
    function = ctypes.CDLL(build.build("_specimens", build.sanitizing())).run_specimen
    function.restype = ctypes.c_char_p
    out = (ctypes.c_int * size)()
    grid = ctypes.c_int64(blocks), threads, ctypes.c_size_t(shared_bytes)
    if error := function(name.encode(), *grid, out, broken):
        raise RuntimeError(error.decode())
    return list(out)
