"""Reads and writes ONNX files."""

import os
import tempfile
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, TensorProto, external_data_helper

PathLike = str | os.PathLike[str]


def load_structure(path: Path) -> ModelProto:
    """Leaves external data on the disk."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise type(error)(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        model = ModelProto()
    if not model.HasField("graph") or not model.opset_import:
        raise ValueError(f"{path} is not an ONNX model, or is truncated")
    return model


def _external_files(message: Message) -> set[str]:
    if isinstance(message, TensorProto):
        return {entry.value for entry in message.external_data if entry.key == "location"}
    found: set[str] = set()
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                found |= _external_files(child)
    return found


def save_copy(model: ModelProto, source: Path, target: Path) -> None:
    """Writes a model that `load_structure` read from `source`, whole or not at all.

    If it has external data, the copy gets its own, in `<target>.data`.
    """
    source_data = [source.parent / name for name in _external_files(model)]
    written = [target.with_name(f"{target.name}.data")] * bool(source_data) + [target]
    for path in written:
        if path.is_dir():
            raise IsADirectoryError(f"cannot write {path}: it is a directory")
        if path.exists() and any(
            own.exists() and path.samefile(own) for own in [source, *source_data]
        ):
            raise ValueError(
                f"writing {path} would overwrite the input; choose another output name"
            )
    try:
        external_data_helper.load_external_data_for_model(model, str(source.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise ValueError(f"cannot read the external data of {source}: {error}") from None
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ortops-") as folder:
            # save_as_external_data would refuse a name that exists in the working directory.
            for tensor in external_data_helper._get_all_tensors(model) if source_data else ():
                if len(tensor.raw_data) >= 1024:
                    external_data_helper.set_external_data(tensor, written[0].name)
            onnx.save_model(model, Path(folder, target.name), format="protobuf")
            for path in written:
                if Path(folder, path.name).exists():
                    Path(folder, path.name).replace(path)
    except OSError as error:
        raise type(error)(f"cannot write {target}: {error.strerror}") from None
