"""Detection operators for ONNX Runtime. `ortops.export` has their PyTorch functions."""

from typing import TYPE_CHECKING

from ortops._info import Info, info
from ortops._library import get_library_path
from ortops._session import InferenceSession, register, registered

__all__ = ["InferenceSession", "Info", "get_library_path", "info", "register", "registered"]

# These need onnx, so they are imported when they are first used.
if TYPE_CHECKING:
    from ortops._tools import accelerate as accelerate
    from ortops._tools import check as check
    from ortops._tools import lower as lower
    from ortops._tools import quantize as quantize
    from ortops._tools import register_schemas as register_schemas
    from ortops._tools import to_float16 as to_float16
else:

    def __getattr__(name: str) -> object:
        if name not in (
            "accelerate",
            "check",
            "lower",
            "quantize",
            "register_schemas",
            "to_float16",
        ):
            raise AttributeError(f"module 'ortops' has no attribute {name!r}")
        from ortops import _tools

        return getattr(_tools, name)
