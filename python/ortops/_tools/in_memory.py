"""Accelerates a model on its way into a session."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from google.protobuf.message import DecodeError

from ortops._tools import external_data
from ortops._tools.acceleration import Device, accelerated
from ortops._tools.files import PathLike, load_structure

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_ON_THE_CPU = {"CPUExecutionProvider", "AzureExecutionProvider"}


def _device(options: onnxruntime.SessionOptions, providers: Sequence[Any] | None) -> Device:
    """As on CUDA, no node is taken away from any other accelerator."""
    names = {own if isinstance(own, str) else own[0] for own in providers or []}
    others = names.intersection(onnxruntime.get_available_providers()) - _ON_THE_CPU
    return "cuda" if others or options.has_providers() else "cpu"


def for_session(
    given: PathLike | bytes, options: onnxruntime.SessionOptions, providers: Sequence[Any] | None
) -> PathLike | bytes:
    """What to open in place of `given`. External data stays on the disk, where `options` say."""
    try:
        source = None if isinstance(given, bytes) else Path(given)
        model = load_structure(source) if source else onnx.load_model_from_string(given)  # type: ignore[arg-type]
    except (OSError, ValueError, TypeError, DecodeError):
        return (
            given  # It may be in the runtime's own format. If not, the runtime says what is wrong.
        )
    model, report = accelerated(model, source, _device(options, providers))
    if not report.changed:
        return given
    if source and external_data.locations(model):
        options.add_session_config_entry(
            _DATA_FOLDER, os.fspath(external_data.relocate(model, source))
        )
    return model.SerializeToString()
