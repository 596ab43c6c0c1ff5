"""What works on ONNX files, and so needs the onnx package."""

from ortops._extras import OLDEST_ONNX, require

require("onnx", OLDEST_ONNX)

from ortops._tools.acceleration import accelerate
from ortops._tools.checking import check
from ortops._tools.float16 import to_float16
from ortops._tools.lowering import lower
from ortops._tools.quantization import quantize
from ortops._tools.schemas import register_schemas

__all__ = ["accelerate", "check", "lower", "quantize", "register_schemas", "to_float16"]
