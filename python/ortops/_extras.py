"""Says what to install when an optional package is missing or too old."""

from importlib import import_module
from importlib.util import find_spec

# The first whose schemas can infer shapes in Python.
OLDEST_ONNX = (1, 19)

_REMEDIES = {
    "onnxruntime": (
        "ONNX Runtime. Install one of these, and not both: `pip install onnxruntime` (the extra "
        "ortops[cpu]), or `pip install onnxruntime-gpu` (ortops[gpu])."
    ),
    "onnx": "the onnx package: `pip install onnx` (the extra ortops[tools]).",
    "onnx_ir": "the onnx-ir package: `pip install onnx-ir` (the extra ortops[tools]).",
    "onnxscript": "the onnxscript package: `pip install onnxscript` (the extra ortops[tools]).",
    "tqdm": "the tqdm package: `pip install tqdm` (the extra ortops[tools]).",
    "torch": "PyTorch: `pip install torch onnx onnxscript` (the extra ortops[export]).",
}


def is_installed(package: str, oldest: tuple[int, int]) -> bool:
    if find_spec(package) is None:
        return False
    return tuple(map(int, import_module(package).__version__.split(".")[:2])) >= oldest


def require(package: str, oldest: tuple[int, int] | None = None) -> None:
    if find_spec(package) is None:
        raise ModuleNotFoundError(f"This part of ortops needs {_REMEDIES[package]}", name=package)
    if oldest and not is_installed(package, oldest):
        raise ImportError(
            f"This part of ortops needs {package} {oldest[0]}.{oldest[1]} or later, but "
            f"{import_module(package).__version__} is installed",
            name=package,
        )
