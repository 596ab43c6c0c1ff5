"""Says what to install when an optional package is missing."""

from importlib.util import find_spec

_REMEDIES = {
    "onnxruntime": (
        "ONNX Runtime. Install one of these, and not both: `pip install onnxruntime` (the extra "
        "ortops[cpu]), or `pip install onnxruntime-gpu` (ortops[gpu])."
    ),
    "onnx": "the onnx package: `pip install onnx` (the extra ortops[tools]).",
    "torch": "PyTorch: `pip install torch onnx onnxscript` (the extra ortops[export]).",
}


def require(package: str) -> None:
    if find_spec(package) is None:
        raise ModuleNotFoundError(f"This part of ortops needs {_REMEDIES[package]}", name=package)
