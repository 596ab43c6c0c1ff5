"""PyTorch 2.16 no longer offers TorchScript, but still holds it for the older exporter.

Going there keeps what we promise for earlier versions under test.
"""

from torch.jit._script import script
from torch.jit._serialization import load, save

__all__ = ["load", "save", "script"]
