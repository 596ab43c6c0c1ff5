"""Reads and writes the tensors that a model keeps in other files.

The onnx package refuses links that ONNX Runtime follows, and ignores the umask.
"""

import math
import os
import re
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, TensorProto, helper

from ortops._tools.graphs import parts

_SMALLEST_EXTERNAL = 1024
_ALIGNMENT = 64


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _is_external(tensor: TensorProto) -> bool:
    return bool(tensor.data_location == TensorProto.EXTERNAL)


def locations(model: ModelProto) -> set[str]:
    return {
        _entries(item).get("location", "")
        for item in parts(model, TensorProto)
        if _is_external(item)
    }


def data_file(model: Path, location: str) -> Path:
    """Follows links as far as ONNX Runtime does: into the folder of the model, or of its target."""
    path = (model.parent / location).resolve()
    folders = model.parent.resolve(), model.resolve().parent
    if Path(location).anchor or not any(path.is_relative_to(folder) for folder in folders):
        raise ValueError(f"{location} leads out of the model's folder, so ONNX Runtime refuses it")
    return path


def relocate(model: ModelProto, source: Path) -> Path:
    """Makes the locations lead, through no links, from the folder that it returns."""
    files = {location: data_file(source, location) for location in locations(model)}
    folder = Path(os.path.commonpath([path.parent for path in files.values()]))
    for tensor in filter(_is_external, parts(model, TensorProto)):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = files[entry.value].relative_to(folder).as_posix()
    return folder


def _size(tensor: TensorProto) -> int:
    # NumPy gives a whole byte to the types that ONNX packs, whose names tell their bits.
    named = re.search(r"\d+", TensorProto.DataType.Name(tensor.data_type))
    bits = (
        int(named[0]) if named else 8 * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    )
    return -(-math.prod(tensor.dims) * bits // 8)


def read(tensor: TensorProto, model: Path) -> bytes:
    entries = _entries(tensor)
    try:
        path = data_file(model, entries.get("location", ""))
        offset, size = int(entries.get("offset", 0)), _size(tensor)
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        if int(entries.get("length", 0)) not in (0, size):
            raise ValueError(f"the length of {tensor.name} is not that of its shape")
        if not 0 <= offset <= offset + size <= path.stat().st_size:
            raise ValueError(f"{path} is too short to hold {tensor.name}")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(f"cannot read the external data of {model}: {error}") from None


def load(message: ModelProto | TensorProto, model: Path) -> None:
    """Brings the data of the tensors in a part of a model into memory."""
    for tensor in filter(_is_external, parts(message, TensorProto)):
        tensor.raw_data = read(tensor, model)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def write(model: ModelProto, source: Path, file: BinaryIO, location: str) -> None:
    """Moves the large tensors to `file`, one at a time, and the small ones into the model."""
    for tensor in parts(model, TensorProto):
        data = read(tensor, source) if _is_external(tensor) else tensor.raw_data
        if len(data) < _SMALLEST_EXTERNAL:
            load(tensor, source)
            continue
        file.write(bytes(-file.tell() % _ALIGNMENT))
        tensor.ClearField("raw_data")
        tensor.ClearField("external_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {
            "location": location,
            "offset": file.tell(),
            "length": len(data),
        }.items():
            tensor.external_data.add(key=key, value=str(value))
        file.write(data)
