"""Accelerates a model on its way into a session."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import onnx
import onnxruntime
from google.protobuf.message import DecodeError

from ortops._tools import external_data
from ortops._tools.acceleration import Device, accelerated
from ortops._tools.files import PathLike, load_structure

_ON_THE_CPU = {"CPUExecutionProvider", "AzureExecutionProvider"}


def _device(options: onnxruntime.SessionOptions, providers: Sequence[Any] | None) -> Device:
    """As on CUDA, no node is taken away from any other accelerator."""
    names = {own if isinstance(own, str) else own[0] for own in providers or []}
    others = names.intersection(onnxruntime.get_available_providers()) - _ON_THE_CPU
    return "cuda" if others or options.has_providers() else "cpu"


def for_session(
    given: PathLike | bytes, options: onnxruntime.SessionOptions, providers: Sequence[Any] | None
) -> tuple[PathLike | bytes, Path | None]:
    """What to open in place of `given`, and the folder of its external data, if that is needed."""
    source = None if isinstance(given, bytes) else Path(given)
    try:
        model = (
            load_structure(source) if source else onnx.load_model_from_string(cast(bytes, given))
        )
    except (OSError, ValueError, DecodeError):
        # It may be in the runtime's own format. If not, the runtime says what is wrong.
        return given, None
    model, report = accelerated(model, source, _device(options, providers))
    if not report.changed:
        return given, None
    folder = (
        external_data.relocate(model, source) if source and external_data.locations(model) else None
    )
    return model.SerializeToString(), folder
