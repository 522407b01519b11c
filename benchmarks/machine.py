"""The hardware and versions that figures belong to."""

import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

from benchmarks.data import BUILD
from benchmarks.peers import CPUS

PEER_PACKAGES = ["numpy", "torch"]


def describe_machine() -> dict[str, str]:
    compiler = _find(BUILD / "release/CMakeCache.txt", r"CMAKE_CXX_COMPILER:\w+=(.+)")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "cpu": _find(Path("/proc/cpuinfo"), r"model name\s*: (.+)"),
        "cores": str(CPUS),
        "load": f"{os.getloadavg()[0]:.2f}",
        "memory": f"{memory / 2**30:.0f} GiB",
        "huge pages": _find(Path("/sys/kernel/mm/transparent_hugepage/enabled"), r"\[(\w+)\]"),
        "kernel": platform.release(),
        "stoker": _first_line("git", "describe", "--always", "--dirty"),
        "compiler": _first_line(compiler, "--version"),
        "python": platform.python_version(),
        **{package: _version(package) for package in PEER_PACKAGES},
    }


def _find(file: Path, pattern: str) -> str:
    match = re.search(pattern, file.read_text()) if file.exists() else None
    return match[1] if match else "unknown"


def _first_line(*command: str) -> str:
    try:
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return output.partition("\n")[0]


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "absent"
