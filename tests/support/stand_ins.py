"""Builds what lets the real CUDA provider run our kernels on the shim, without a GPU."""

import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.cases import ROOT
from support.commands import run

RUNTIME = "onnxruntime-gpu==1.32.0"
FOLDER = ROOT / "build" / "stand-ins"
SHIMMED = FOLDER / "libortops.so"
NATIVE = ROOT / "tests" / "native"

# By file name: the symbols that the provider takes from it, and the source of those that matter.
LIBRARIES = {
    "libcudart.so.13": (r"\w+(?=@libcudart)", "runtime.cc"),
    "libcublas.so.13": (r"\w+(?=@libcublas\.)", None),
    "libcublasLt.so.13": (r"\w+(?=@libcublasLt)", None),
    "libcurand.so.10": (r"\bcurand\w+", None),
    "libcuda.so.1": (r"\bcu[A-Z]\w+", "driver.cc"),
}


def install_runtime():
    site = FOLDER / RUNTIME
    if not site.exists():
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, RUNTIME)
    return site


def build_library(name, imports):
    """Each function that has no source returns 0, which is success."""
    pattern, source = LIBRARIES[name]
    rest, versions = FOLDER / f"{name}.c", FOLDER / f"{name}.map"
    functions = re.findall(pattern, imports)
    rest.write_text("".join(f"__attribute__((weak)) long {f}() {{return 0;}}\n" for f in functions))
    versions.write_text(f"{name if name != 'libcuda.so.1' else ''} {{ global: *; }};")
    sources = [NATIVE / "stand_ins" / source] if source else []
    linking = f"-Xlinker=-soname,{name},--version-script={versions}"
    flags = "-std=c++17", "-shared", "-cudart=none", "-Xcompiler=-fPIC", linking
    run(shutil.which("nvcc"), *flags, rest, *sources, "-o", FOLDER / name)


def compile_on_the_shim(source: Path):
    output = FOLDER / f"{source.stem}.o"
    flags = "-std=c++17", "-fPIC", "-fvisibility=hidden", "-Iortops", f"-I{NATIVE / 'cuda_shim'}"
    # A GPU faults on a misaligned pack.
    as_a_gpu = "-ffp-contract=off", "-fsanitize=alignment", "-fsanitize-trap=alignment"
    run("clang++-19", *flags, *as_a_gpu, "-x", "c++", "-c", source, "-o", output)
    return output


def build_shimmed_library():
    """All but the kernels is the installed library's own objects."""
    commands = json.loads((ROOT / "build" / "dev" / "compile_commands.json").read_text())
    built = [Path(c["directory"], c["output"]) for c in commands if c["file"].endswith(".cc")]
    kernels = [*(ROOT / "ortops" / "cuda").glob("*.cu"), NATIVE / "cuda_shim" / "fibers.cc"]
    objects = *built, *ThreadPoolExecutor(2).map(compile_on_the_shim, kernels)
    linking = "-Wl,--version-script=ortops/exports.map,-z,nodelete,--no-as-needed"
    run("c++", "-shared", *objects, linking, FOLDER / "libcudart.so.13", "-o", SHIMMED)


def environment():
    """For a Python in which the provider starts."""
    site = install_runtime()
    provider = site / "onnxruntime" / "capi" / "libonnxruntime_providers_cuda.so"
    imports = run("nm", "--dynamic", "--undefined-only", provider)
    for name in LIBRARIES:
        build_library(name, imports)
    build_shimmed_library()
    return {"PYTHONPATH": str(site), "LD_LIBRARY_PATH": str(FOLDER)}
