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
        "Requires-Python: >=3.14",
        "# ortops",
    ):
        assert field in metadata


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_readmes_example(distributions, environment, source, tmp_path):
    url = f"git+{ROOT.as_uri()}" if source == "git" else distributions[source].as_uri()
    python = environment(f"ortops[cpu,export] @ {url}")
    assert "(2, 256, 7, 7)" in run(python, "-c", snippets(ROOT / "README.md"), cwd=tmp_path)


@pytest.fixture
def with_old_runtime(distributions, environment):
    """Their wheels are for an older Python than the package asks for."""

    def create(runtime, *others):
        numpy = "numpy<2" if runtime < "1.19" else "numpy"
        python = environment(f"onnxruntime=={runtime}", numpy, *others, python=interpreter("3.12"))
        run(python, "-m", "pip", "install", "--ignore-requires-python", distributions["wheel"])
        return python

    return create


@pytest.mark.parametrize("runtime", ["1.18.0", "1.22.1", "1.25.*", "latest"])
def test_inference_without_torch(distributions, environment, with_old_runtime, runtime):
    if runtime == "latest":
        python = environment(f"{distributions['wheel']}[cpu,tools]", "pytest")
    else:
        python = with_old_runtime(runtime, "onnx", "pytest")
    assert "torch" not in run(python, "-m", "pip", "list")
    run_pytest(
        "tests/operators",
        "tests/runtime/test_sessions.py",
        "tests/runtime/test_stored_models.py",
        python=[python],
    )


def test_an_older_runtime_names_the_minimum(with_old_runtime, tmp_path):
    python = with_old_runtime("1.17.3")
    code = "import ortops\ntry: ortops.InferenceSession('model')\nexcept Exception as e: print(e)"
    assert "version 1.17.3, but must be 1.18 or later" in run(python, "-c", code, cwd=tmp_path)


def test_the_oldest_pytorch(distributions, environment):
    python = environment(
        f"{distributions['wheel']}[cpu,export]", "torch==2.11.*", "torchvision==0.26.*", "pytest"
    )
    run_pytest(
        "tests/pytorch", python=[python], PATH=f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    )


def test_pytorch_on_a_python_that_has_no_runtime(distributions, environment):
    python = environment(
        f"{distributions['wheel']}[export]", "torchvision", "pytest", python=interpreter("3.15")
    )
    run_pytest(
        "tests/operators/test_golden.py",
        "tests/pytorch/test_autograd.py",
        "--runner=torch-cpu",
        python=[python],
    )
