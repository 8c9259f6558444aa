"""Builds and loads the emulated CUDA module. Run this file to build it ahead of the tests."""

import fcntl
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[2]
# An environment that was never activated still has its cmake and ninja.
TOOLS = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])


def sanitizing() -> bool:
    return os.environ.get("POINTMETRICS_SANITIZE") == "1"


def run(*command: str | Path) -> str:
    environment = os.environ | {"PATH": TOOLS, "LD_PRELOAD": ""}
    done = subprocess.run(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed to build the CUDA emulator:\n{done.stdout}")
    return done.stdout


@functools.cache
def build(target: str, sanitize: bool) -> Path:
    """Brings a library up to date and returns its path."""
    flavour = "sanitized" if sanitize else "plain"
    folder = ROOT / "build" / f"emulator-{flavour}-{sys.implementation.cache_tag}"
    folder.mkdir(parents=True, exist_ok=True)
    options = [
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-DPOINTMETRICS_OUTPUT={folder}",
        f"-DPOINTMETRICS_SANITIZE={sanitize}",
        "-DPOINTMETRICS_EMULATOR=ON",
        "-DCMAKE_CXX_COMPILER=g++",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={shutil.which('ccache') or ''}",
    ]
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    with open(folder / "options.lock", "a+") as configured:
        fcntl.flock(configured, fcntl.LOCK_EX)
        configured.seek(0)
        if configured.read() != repr([ROOT, *options]):
            run("cmake", "--fresh", "-S", ROOT, "-B", folder, "-G", "Ninja", *options)
            configured.truncate(0)
            configured.write(repr([ROOT, *options]))
        run("cmake", "--build", folder, "--target", target, "--parallel", jobs)
    return next(folder.glob(f"{target}*.so"))


def sanitizer_environment() -> dict[str, str]:
    """The variables that a process must start with to load the sanitised build."""
    # Without libstdc++ at start-up, AddressSanitizer cannot intercept C++ exceptions.
    libraries = [
        run("g++", f"-print-file-name=lib{name}.so").strip() for name in ("asan", "stdc++")
    ]
    return {
        "POINTMETRICS_SANITIZE": "1",
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=0",
    }


@functools.cache
def load(sanitize: bool = False) -> ModuleType:
    """A module with the interface of `pointmetrics._cuda` that works on host memory."""
    sanitize = sanitize or sanitizing()
    if sanitize and "libasan" not in os.environ.get("LD_PRELOAD", ""):
        raise RuntimeError(f"start the process as: python {__file__} --sanitize COMMAND...")
    spec = importlib.util.spec_from_file_location("_emulator", build("_emulator", sanitize))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    sanitize = sys.argv[1:2] == ["--sanitize"]
    library = build("_emulator", sanitize)
    if sanitize and sys.argv[2:]:
        os.execvpe(sys.argv[2], sys.argv[2:], os.environ | sanitizer_environment())
    print(library)
