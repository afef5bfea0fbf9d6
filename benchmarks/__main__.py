"""Runs every speed suite, or those named, each in a process of its own, and prints one Markdown page."""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from kimbal_dsl.core.thread_limits import SINGLE_THREAD_ENV

SUITES = {
    "interfaces": "Whole processes",
    "release": "Beside an earlier release",
    "mining": "Rule mining",
    "samplers": "Samplers",
    "boost": "Scorecards",
    "calibration": "Calibration and cut-offs",
    "methods": "Every method of tables",
    "graphs": "Linked data",
    "graphs scale": "Large graphs through the command",
    "aggregation": "`aggregate neighbours`",
    "reading": "Reading files",
    "expressions": "`where` and `derive`",
    "engine": "The engine",
    "dashboard": "The dashboard",
}
LIBRARIES = (
    "numpy",
    "numba",
    "pandas",
    "scikit-learn",
    "imbalanced-learn",
    "pyfim",
    "scikit-network",
    "textual",
)


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return f"{processor[0]}, {os.cpu_count()} cores; Python {platform.python_version()}, {libraries}."


if __name__ == "__main__":
    print(f"# Benchmark results\n\n`python -m benchmarks` prints this page.\n\n{machine()}")
    # Bytecode is part of an install, and a forced BLAS kernel would slow the peers.
    unwanted = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {
        name: value for name, value in os.environ.items() if name not in unwanted
    } | SINGLE_THREAD_ENV
    failed = False
    for suite in sys.argv[1:] or SUITES:
        print(f"\n## {SUITES[suite]}\n", flush=True)
        failed |= (
            subprocess.call([sys.executable, "-m", *f"benchmarks.{suite}".split()], env=environment) != 0
        )
    sys.exit(failed)
