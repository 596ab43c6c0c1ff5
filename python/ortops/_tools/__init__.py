"""What works on ONNX files, and so needs the onnx package."""

from ortops._extras import require

require("onnx")

from ortops._tools.acceleration import accelerate
from ortops._tools.checking import check
from ortops._tools.schemas import register_schemas

__all__ = ["accelerate", "check", "register_schemas"]
