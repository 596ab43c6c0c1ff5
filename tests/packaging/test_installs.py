"""The package in clean environments, with other versions of what it works with."""

import functools
import os
import sys
import zipfile

import pytest

from support.cases import ROOT
from support.commands import run, run_pytest
from support.snippets import snippets

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """The sdist, and a wheel built from it for every GPU architecture, with spills as errors."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, "-Ccmake.define.ORTOPS_WERROR=ON")
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


@pytest.fixture
def environment(tmp_path):
    """Makes a virtual environment outside the checkout, and returns its Python."""

    def create(*requirements, python=sys.executable):
        run(python, "-m", "venv", "--upgrade-deps", tmp_path / "venv")
        own = tmp_path / "venv" / "bin" / "python"
        # The wheel has the CUDA kernels; the builds from source do without, to save minutes.
        run(
            own,
            "-m",
            "pip",
            "install",
            "--no-compile",
            *requirements,
            cwd=tmp_path,
            ORTOPS_CUDA="OFF",
        )
        return own

    yield create
    run("rm", "-rf", tmp_path / "venv")


@functools.cache
def interpreter(version):
    prefix = ROOT / "build" / f"python-{version}"
    if not prefix.exists():
        run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", f"python={version}")
    return prefix / "bin" / "python"


def test_the_wheel_is_complete(distributions):
    assert "-py3-none-" in distributions["wheel"].name
    with zipfile.ZipFile(distributions["wheel"]) as wheel:
        names = {name.rsplit(".dist-info/")[-1]: name for name in wheel.namelist()}
        metadata = wheel.read(names["METADATA"]).decode()
    assert {
        "ortops/py.typed",
        "ortops/libortops.so",
        "ortops/export/functional.py",
        "licenses/LICENSE",
    } <= set(names)
    assert not [name for name in names if name.endswith((".h", ".cc", ".cu", ".pyc"))]
    for field in (
        "Summary: ",
        "License-Expression: Apache-2.0",
        "Requires-Python: >=3.10",
        "# ortops",
    ):
        assert field in metadata


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_readmes_example(distributions, environment, source, tmp_path):
    url = f"git+{ROOT.as_uri()}" if source == "git" else distributions[source].as_uri()
    python = environment(f"ortops[cpu,export] @ {url}")
    assert "(2, 256, 7, 7)" in run(python, "-c", snippets(ROOT / "README.md"), cwd=tmp_path)


@pytest.mark.parametrize(
    ("version", "runtime"),
    [("3.10", "==1.18.0"), ("3.11", "==1.22.1"), ("3.12", "==1.25.*"), ("3.13", "")],
)
def test_inference_without_torch(distributions, environment, version, runtime):
    numpy = "numpy<2" if runtime == "==1.18.0" else "numpy"
    python = environment(
        distributions["wheel"],
        f"onnxruntime{runtime}",
        numpy,
        "onnx",
        "pytest",
        python=interpreter(version),
    )
    assert "torch" not in run(python, "-m", "pip", "list")
    run_pytest(
        "tests/operators",
        "tests/runtime/test_sessions.py",
        "tests/runtime/test_stored_models.py",
        python=[python],
    )


def test_an_older_runtime_names_the_minimum(distributions, environment, tmp_path):
    python = environment(
        distributions["wheel"], "onnxruntime==1.17.3", "numpy<2", python=interpreter("3.11")
    )
    code = "import ortops\ntry: ortops.InferenceSession('model')\nexcept Exception as e: print(e)"
    assert "version 1.17.3, but must be 1.18 or later" in run(python, "-c", code, cwd=tmp_path)


def test_the_oldest_pytorch(distributions, environment):
    python = environment(
        f"{distributions['wheel']}[cpu,export]", "torch==2.11.*", "torchvision==0.26.*", "pytest"
    )
    run_pytest(
        "tests/pytorch", python=[python], PATH=f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    )
