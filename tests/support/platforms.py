"""Clean installs of a wheel on the platforms that one Linux machine can imitate."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from support.cases import ROOT
from support.commands import run, run_pytest

PYTHON = (ROOT / ".python-version").read_text().strip()


@dataclass
class Platform:
    python: list
    packages: Path
    tags: list  # Those of the wheels that it takes.
    environment: dict = field(default_factory=dict)

    def fetch(self, *arguments):
        """With this machine's pip, which is faster, and is set up to reach an index."""
        options = ["--only-binary=:all:", "--no-compile", f"--python-version={PYTHON}"]
        options += [f"--platform={tag}" for tag in self.tags]
        run(sys.executable, "-m", "pip", "install", *options, "-t", self.packages, *arguments)

    def run(self, *arguments):
        return run(*self.python, *arguments, **self.environment)

    def install(self, wheel, *others):
        """Its own pip must accept the wheel, and find the extras' requirements met."""
        self.fetch("onnxruntime", "onnxscript", "pytest", "shapely", "tqdm", *others)
        self.run("-m", "pip", "install", "--isolated", "--no-index", f"{wheel}[cpu,tools]")
        return self

    def pytest(self, *arguments):
        return run_pytest(*arguments, python=self.python, **self.environment)


def _conda(prefix, name):
    channel = "--platform", name, "-c", "conda-forge"
    run("micromamba", "create", "-y", "-p", prefix, *channel, f"python={PYTHON}", "pip")


def _qemu(root):
    """ONNX Runtime crashes on the host's /proc/cpuinfo, so this gives it a Cortex-A72's."""
    fields = {"Features": "fp asimd", "CPU implementer": "0x41", "CPU architecture": 8}
    fields |= {"CPU variant": "0x0", "CPU part": "0xd08", "CPU revision": 3}
    lines = "".join(f"{name}\t: {value}\n" for name, value in fields.items())
    (root / "proc").mkdir(parents=True)
    (root / "proc/cpuinfo").write_text(
        "".join(f"processor\t: {core}\n{lines}\n" for core in range(os.cpu_count()))
    )
    (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    return ["qemu-aarch64", "-cpu", "cortex-a72", "-L", root]


def linux(folder, machine):
    """aarch64 runs under qemu."""
    _conda(folder, {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[machine])
    emulator = _qemu(folder / "root") if machine == "aarch64" else []
    tags = [f"manylinux_2_{minor}_{machine}" for minor in range(17, 29)]
    packages = folder / "lib" / f"python{PYTHON}" / "site-packages"
    return Platform(
        [*emulator, folder / "bin" / "python"], packages, [*tags, f"manylinux2014_{machine}"]
    )


def windows(folder):
    """Under Wine."""
    _conda(folder / "python", "win-64")
    runtimes = "ucrtbase,vcruntime140,vcruntime140_1,msvcp140,msvcp140_1"
    environment = {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        # Wine lacks a call with which PyTorch's OpenMP would pin its threads.
        "KMP_AFFINITY": "disabled",
        # It takes Microsoft's runtimes. Wine's WMI crashes, and its debugger would wait.
        "WINEDLLOVERRIDES": f"{runtimes}=n,b;wbemprox,winedbg.exe=d",
    }
    run("wine", "winecfg", "-v", "win10", **environment)
    python = ["wine", folder / "python" / "python.exe"]
    return Platform(python, folder / "python/Lib/site-packages", ["win_amd64"], environment)
