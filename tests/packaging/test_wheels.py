"""What `make wheels` writes, on each platform that can be imitated here."""

import re
import shutil
import sys
import zipfile

import pytest

from support import platforms
from support.cases import ROOT
from support.commands import run
from support.snippets import snippets

pytestmark = pytest.mark.slow

LIBRARIES = {
    "manylinux_2_28_x86_64": "libortops.so",
    "manylinux_2_28_aarch64": "libortops.so",
    "win_amd64": "ortops.dll",
    "macosx_13_0_arm64": "libortops.dylib",
}
BAD_INPUT = "tests/operators/test_bad_nodes.py", "tests/operators/test_bad_rows.py"
GOLDEN = "tests/operators/test_golden.py"


@pytest.fixture(scope="module")
def wheels():
    run("make", "wheels")
    (sdist,) = (ROOT / "dist").glob("*.tar.gz")
    stem = sdist.name.removesuffix(".tar.gz")
    return {tag: sdist.with_name(f"{stem}-py3-none-{tag}.whl") for tag in LIBRARIES}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("tag", LIBRARIES)
def test_each_has_its_library_and_no_other_binary(wheels, tag):
    with zipfile.ZipFile(wheels[tag]) as wheel:
        names = [name for name in wheel.namelist() if not re.search(r"\.py$|typed|-info/", name)]
    assert names == [f"ortops/{LIBRARIES[tag]}"]


@pytest.mark.parametrize("tag", [tag for tag in LIBRARIES if "linux" in tag])
def test_auditwheel_accepts_the_tag(wheels, tag):
    said = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheels[tag]).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_', said)[1]) <= 28


def test_the_macos_library_is_signed_and_needs_only_the_system(wheels, tmp_path):
    """It cannot be run here, and macOS on arm64 loads no library without a signature."""
    with zipfile.ZipFile(wheels["macosx_13_0_arm64"]) as wheel:
        library = wheel.extract("ortops/libortops.dylib", tmp_path)
    headers = run("llvm-objdump-19", "--macho", "--private-headers", "--exports-trie", library)
    assert all(own in headers for own in ("ARM64", "LC_CODE_SIGNATURE", "minos 13.0"))
    assert re.findall(r"LC_LOAD_DYLIB.*?name (\S+)", headers, re.S) == [
        "/usr/lib/libSystem.B.dylib"
    ]
    assert all(name in headers for name in ("_RegisterCustomOps", "_ortops_forward"))


def test_linux_on_x86_64(wheels, scratch):
    linux = platforms.linux(scratch / "x86_64", "x86_64").install(wheels["manylinux_2_28_x86_64"])
    linux.pytest("tests/operators", "tests/runtime/test_sessions.py", "tests/tools/test_command.py")


def test_linux_on_aarch64_under_qemu(wheels, scratch):
    arm = platforms.linux(scratch / "arm", "aarch64").install(wheels["manylinux_2_28_aarch64"])
    assert "neon" in arm.run("-m", "ortops", "info")
    arm.pytest(GOLDEN, *BAD_INPUT)


@pytest.fixture(scope="module")
def windows(wheels, scratch):
    # pip leaves out what a package needs only on another system than its own.
    return platforms.windows(scratch / "windows").install(wheels["win_amd64"], "colorama")


def test_the_operators_under_wine(windows):
    windows.pytest(
        GOLDEN, *BAD_INPUT, "tests/operators/test_strategies.py", "tests/runtime/test_sessions.py"
    )


def test_the_command_under_wine(windows):
    windows.pytest("tests/tools/test_command.py", "tests/tools/test_files.py")


def test_pytorch_under_wine(windows, tmp_path):
    windows.fetch("--no-deps", "torch")
    windows.fetch("filelock", "fsspec", "jinja2", "networkx", "setuptools", "sympy")
    (tmp_path / "readme.py").write_text(
        f"import os; os.chdir('{tmp_path}')\n{snippets(ROOT / 'README.md')}"
    )
    assert "(2, 256, 7, 7)" in windows.run(tmp_path / "readme.py")
    windows.pytest(GOLDEN, "--runner=torch-cpu")
