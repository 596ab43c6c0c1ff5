"""Detection operators for ONNX Runtime. `ortops.export` has their PyTorch functions."""

from ortops._library import get_library_path
from ortops._session import InferenceSession, register

__all__ = ["InferenceSession", "get_library_path", "register"]
