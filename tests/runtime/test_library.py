"""The shared library and the package around it."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import onnxruntime
import pytest

import ortops
from support.cases import ROOT, assert_outputs, load_golden
from support.commands import available_caps, python, run_pytest
from support.models import feeds, model_of, session_options

GOLDEN = load_golden("RRoIAlign/mxnet_text_strip")


def assert_runs(session, golden=GOLDEN):
    assert_outputs(golden.case, session.run(None, feeds(golden.case)), golden.outputs)


def test_it_exports_only_its_entry_points():
    symbols = subprocess.check_output(
        ["nm", "-Dj", "--defined-only", ortops.get_library_path()], text=True
    )
    declared = re.findall(r"\b(ortops_\w+)\(", (ROOT / "ortops/capi/ortops.h").read_text())
    assert set(symbols.split()) == {"RegisterCustomOps", *declared}


def test_it_links_only_the_system():
    section = subprocess.check_output(["readelf", "-d", ortops.get_library_path()], text=True)
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z_+]+)", section))
    assert "c" in needed
    assert needed <= {"stdc++", "m", "gcc_s", "c", "ld", "pthread", "dl", "rt"}


def test_it_works_alone_in_an_empty_folder(tmp_path):
    options = session_options()
    options.register_custom_ops_library(shutil.copy(ortops.get_library_path(), str(tmp_path)))
    assert_runs(onnxruntime.InferenceSession(model_of(GOLDEN.case).SerializeToString(), options))


def test_importing_loads_no_heavy_package():
    heavy = {"torch", "onnx", "onnxruntime", "numpy"}
    code = f"import sys, ortops; ortops.info(); print({heavy} & set(sys.modules))"
    assert python(code) == "set()\n"


@pytest.mark.parametrize(
    ("package", "use", "remedy"),
    [
        ("onnxruntime", "ortops.InferenceSession('m')", "`pip install onnxruntime-gpu`"),
        ("onnx", "ortops.check('m')", "ortops[tools]"),
        ("torch", "import ortops.export", "ortops[export]"),
    ],
)
def test_a_missing_package_says_what_to_install(package, use, remedy):
    assert remedy in python(f"import sys, ortops; sys.modules['{package}'] = None; {use}")


@pytest.mark.parametrize(
    ("package", "version", "use", "message"),
    [
        ("onnx", "1.18.0", "ortops.check('m')", "onnx 1.19 or later, but 1.18.0 is installed"),
        ("onnx", "1.18.0", "with ortops.registered(): print('entered')", "entered"),
        ("onnxruntime", "1.20.1", "ortops.quantize('m', 'n', [])", "onnxruntime 1.21 or later"),
    ],
)
def test_an_old_package_fails_only_what_needs_a_newer_one(package, version, use, message):
    code = f"import ortops, {package}; {package}.__version__ = '{version}'\n{use}"
    assert python(code).splitlines()[-1].count(message) == 1


def test_registering_twice_is_harmless():
    options = ortops.register(ortops.register(session_options()))
    model = model_of(GOLDEN.case).SerializeToString()
    for _ in range(2):
        assert_runs(
            ortops.InferenceSession(model, sess_options=options, providers=["CPUExecutionProvider"])
        )


@pytest.mark.parametrize("by_entry", [False, True])
def test_choosing_domains(by_entry):
    options = session_options()
    if by_entry:
        options.add_session_config_entry("ortops.domains", "ortops, mmcv")
    else:
        ortops.register(options, domains=["ortops", "mmcv"])
    assert_runs(ortops.InferenceSession(model_of(GOLDEN.case).SerializeToString(), options))
    theirs = model_of(load_golden("NMSRotated/mmdeploy_single").case).SerializeToString()
    with pytest.raises(Exception, match="not a registered function"):
        ortops.InferenceSession(theirs, options)


def test_the_manual_quotes_what_a_session_without_the_library_says():
    (quoted,) = re.findall(r"^    (Fatal.*)", (ROOT / "docs/deployment.md").read_text(), re.M)
    with pytest.raises(Exception, match=re.escape(quoted)):
        onnxruntime.InferenceSession(model_of(GOLDEN.case).SerializeToString(), session_options())


def test_an_unknown_domain_is_an_error():
    with pytest.raises(Exception, match="but the domains are mmcv,mmdeploy,ortops"):
        ortops.register(session_options(), domains=["mmdet"])


def test_an_old_runtime_is_told_the_minimum():
    messages = []
    create_status = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)(
        lambda _code, text: messages.append(text) or 1
    )
    api, version = (
        (ctypes.c_void_p * 1)(ctypes.cast(create_status, ctypes.c_void_p)),
        ctypes.create_string_buffer(b"1.16.3"),
    )
    functions = [
        ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint32)(
            lambda n: ctypes.addressof(api) if n <= 16 else None
        ),
        ctypes.CFUNCTYPE(ctypes.c_void_p)(lambda: ctypes.addressof(version)),
    ]
    base = (ctypes.c_void_p * 2)(
        *(ctypes.cast(function, ctypes.c_void_p) for function in functions)
    )
    assert ctypes.CDLL(ortops.get_library_path()).RegisterCustomOps(None, base) == 1
    assert messages == [b"ortops: ONNX Runtime is version 1.16.3, but must be 1.18 or later"]


@pytest.mark.parametrize("cap", ["avx512", "avx2", "baseline"])
def test_the_instruction_set_is_the_widest_allowed(cap):
    flags = Path("/proc/cpuinfo").read_text().split()
    offered = [name for name, flag in [("avx512", "avx512bw"), ("avx2", "avx2")] if flag in flags]
    allowed = [name for name in offered if cap in ("avx512", name)]
    want = [*allowed, "sse2" if "sse2" in flags else "neon"][0]
    assert (
        python("import ortops; print(ortops.info().instruction_set)", ORTOPS_MAX_ISA=cap)
        == want + "\n"
    )


def test_an_unknown_instruction_set_is_an_error():
    code = "import ortops, onnxruntime; ortops.register(onnxruntime.SessionOptions())"
    assert 'ORTOPS_MAX_ISA is "avx3", but must be' in python(code, ORTOPS_MAX_ISA="avx3")


@pytest.mark.parametrize("cap", available_caps()[1:])
def test_the_operators_on_narrower_instruction_sets(cap):
    run_pytest("tests/operators", ORTOPS_MAX_ISA=cap)
