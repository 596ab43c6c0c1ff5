"""The C++ under sanitizers, on other processors, and against ONNX Runtime's own headers."""

import functools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ortops
from support import stand_ins
from support.cases import ROOT, Case, assert_outputs, load_golden
from support.commands import available_caps, run, run_pytest
from support.driver import DriverRunner
from support.models import make_model, node_of, value_info

pytestmark = pytest.mark.native
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

GOLDEN_TESTS = "tests/operators/test_golden.py"


@functools.cache
def program(preset, name):
    run("cmake", "--preset", preset)
    run("cmake", "--build", f"build/{preset}", "--target", name)
    return ROOT / "build" / preset / "tests" / "native" / name


def run_operator_suite(driver, **environment):
    run_pytest("tests/operators", "-n", "2", f"--runner={driver}", **environment)


@pytest.mark.parametrize("cap", available_caps())
def test_the_cpu_kernels_under_address_and_undefined_behaviour_sanitizers(cap):
    run_operator_suite(f"{program('asan', 'driver')} 0 1", ORTOPS_MAX_ISA=cap)


def test_the_cuda_kernels_on_the_host():
    run_operator_suite(f"{program('asan', 'driver')} 1 1")


def test_the_shim_catches_a_planted_read_out_of_bounds(tmp_path):
    with (tmp_path / "report").open("w") as report:
        planted = DriverRunner(f"{program('asan', 'planted_driver')} 1 1", stderr=report)
        with pytest.raises(ChildProcessError):
            planted.forward(load_golden("MMCVCornerPool/mmcv_right").case)
    assert re.search("heap-buffer-overflow.*scan_lines", (tmp_path / "report").read_text(), re.S)


def test_the_shim_catches_a_planted_missing_barrier():
    golden, planted = (
        load_golden("RoIPool/caffe2_basic"),
        DriverRunner(f"{program('asan', 'planted_driver')} 1 1"),
    )
    got = planted.forward(golden.case)
    planted.close()
    with pytest.raises(AssertionError, match="Mismatched elements"):
        assert_outputs(golden.case, got, golden.outputs)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """The PTX of each source for sm_90, and what ptxas says of them all."""
    folder = tmp_path_factory.mktemp("cubins")
    flags = "-std=c++17", "-DNDEBUG", "--fmad=false", f"-I{ROOT / 'ortops'}", "-arch=sm_90"

    def compile_one(source):
        return run("nvcc", *flags, "-cubin", "--keep", "-Xptxas=-v", source, cwd=folder)

    reports = ThreadPoolExecutor(2).map(compile_one, (ROOT / "ortops" / "cuda").glob("*.cu"))
    return "".join(reports), "".join(path.read_text() for path in folder.glob("*.ptx"))


@needs_nvcc
def test_nvcc_takes_no_tensor_for_local_memory(compiled):
    """It has done so without a warning, which the shim cannot see."""
    assert "ld.global" in compiled[1]
    # Only the sine's own slow path has a local array, of 64-bit integers.
    assert set(re.findall(r"(?:ld|st)\.local\S*", compiled[1])) <= {"ld.local.u64", "st.local.u64"}


@needs_nvcc
def test_the_kernels_keep_to_their_registers(compiled):
    pattern = r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    symbols, spills, registers = zip(*re.findall(pattern, compiled[0], re.S), strict=True)
    assert set(spills) == {"0"}
    for name, used in zip(run("c++filt", *symbols).splitlines(), registers, strict=True):
        if not re.search(r"<double|sample_points<[\w:]+, 4>", name):
            assert int(used) <= (80 if "_planes<" in name else 64), name


@needs_nvcc
def test_the_real_cuda_provider_on_stand_ins():
    run_pytest("tests/provider", **stand_ins.environment())


def test_a_delegated_convolution_takes_larger_offsets_image_by_image():
    def runs(side):
        return [line.split() for line in run(program("asan", "delegation"), side).splitlines()]

    weights = "[5,3,1,1]+0"
    assert runs("2") == [
        ["[2,3,4,4]+0", weights, "[2,2,2,2]+0", "none", "[2,1,2,2]+0", "[2,5,2,2]+0"]
    ]
    _, second = runs("4")
    assert second == [
        "[1,3,4,4]+48",
        weights,
        "[1,2,2,2]+32",
        "none",
        "[1,1,2,2]+16",
        "[1,5,2,2]+20",
    ]


@pytest.mark.slow
def test_a_build_without_cuda_says_how_to_get_it():
    runner = DriverRunner(f"{program('tsan', 'driver')} 1 1")
    with pytest.raises(ValueError, match="reinstall with ORTOPS_CUDA=ON"):
        runner.forward(load_golden("RoIPool/caffe2_basic").case)
    runner.close()


@pytest.mark.slow
def test_concurrent_callers_and_every_strategy_under_thread_sanitizer():
    # Its shadow memory needs the address space to be laid out as it expects.
    suites = "tests/operators/test_properties.py", "tests/operators/test_strategies.py"
    run_pytest(*suites, "-n", "2", f"--runner=setarch -R {program('tsan', 'driver')} 0 3")


@pytest.mark.parametrize(
    ("runs", "planned"),
    [
        ([(64, 1), (64, 1)], [2, 2]),
        ([(64, 8), (2, 8), (64, 3)], [16, 16, 16]),
        ([(2, 64), (64, 64)], [64, 64]),
        ([(64, 2), *[(64, 64)] * 5], [4, 8, 16, 32, 64, 64]),
    ],
    ids=["one thread", "a part of the machine", "a small job first", "a busy pool first"],
)
def test_a_node_learns_how_many_threads_its_session_has(runs, planned):
    printed = run(program("asan", "pool_size"), "64", *map(str, np.ravel(runs)))
    assert list(map(int, printed.split())) == planned


@pytest.mark.parametrize(("runs", "device"), [(60000, {}), (8000, {"ORTOPS_FUZZ_CUDA": "1"})])
def test_a_short_fuzzing_run(tmp_path, runs, device):
    options = "-seed=1", f"-runs={runs}", "-max_len=1500", "-len_control=0", "-timeout=60"
    assert f"Done {runs} runs" in run(program("asan", "fuzz"), *options, cwd=tmp_path, **device)


@pytest.mark.slow
def test_neon_under_qemu():
    run_operator_suite(f"qemu-aarch64 -L /usr/aarch64-linux-gnu {program('aarch64', 'driver')} 0 1")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["gcc", "clang"])
@pytest.mark.parametrize("processor", ["Opteron_G2", "Haswell"])
def test_release_builds_on_older_processors(preset, processor):
    """An instruction that leaked from a wider object into common code would be illegal here."""
    run_pytest(
        GOLDEN_TESTS, f"--runner=qemu-x86_64 -cpu {processor} {program(preset, 'driver')} 0 1"
    )


@pytest.fixture(scope="module")
def official():
    """conda-forge's onnxruntime-cpp, as its folder and the compiler's flag for its headers."""
    prefix = ROOT / "build" / "onnxruntime-cpp"
    if not prefix.exists():
        run(
            "micromamba",
            "create",
            "-y",
            "-p",
            prefix,
            "-c",
            "conda-forge",
            "onnxruntime-cpp=1.20.1=*cpu",
        )
    return prefix, f"-I{next(prefix.rglob('onnxruntime_c_api.h')).parent}"


def test_the_abi_declarations_match_the_official_header(official, tmp_path):
    tables = re.findall(r"struct (\w+) \{(.*?)\n\};", (ROOT / "ortops/ort/abi.h").read_text(), re.S)
    slots = [
        f"SLOT({table}, {name})"
        for table, body in tables
        for name in re.findall(r"\(\*(\w+)\)", body)
    ]
    assert len(slots) > 50
    (tmp_path / "slots.inc").write_text("\n".join(slots))
    run(
        "c++",
        "-std=c++17",
        "-fsyntax-only",
        "-Iortops",
        f"-I{tmp_path}",
        official[1],
        "tests/native/check_abi.cc",
    )


def build_and_run_the_example(official, library, folder):
    case = Case("RoIPool", {"pooled_h": 2, "pooled_w": 2}, [])
    inputs = [value_info(name, np.float32([])) for name in ("X", "rois")]
    onnx.save(
        make_model([node_of(case, ["X", "rois"], ["Y"])], inputs, ["Y"]), folder / "model.onnx"
    )
    libraries = official[0] / "lib"
    run(
        "c++",
        "-std=c++17",
        official[1],
        "examples/run_model.cc",
        f"-L{libraries}",
        "-lonnxruntime",
        f"-Wl,-rpath,{libraries}",
        "-o",
        folder / "run_model",
    )
    return run(folder / "run_model", library, folder / "model.onnx").split()


def test_the_cpp_example(official, tmp_path):
    assert build_and_run_the_example(official, ortops.get_library_path(), tmp_path) == [
        "5",
        "7",
        "13",
        "15",
    ]


@pytest.mark.slow
def test_a_plain_cmake_install(official, tmp_path):
    run("cmake", "-S", ".", "-B", tmp_path / "build", "-DORTOPS_CUDA=OFF")
    run("cmake", "--build", tmp_path / "build", "--parallel", "2")
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    (library,) = (tmp_path / "prefix").rglob("libortops.so")
    assert build_and_run_the_example(official, library, tmp_path) == ["5", "7", "13", "15"]
