"""Registers the library with ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ortops._library import get_library_path

if TYPE_CHECKING:
    import onnxruntime


def require_runtime() -> None:
    if find_spec("onnxruntime") is None:
        raise ModuleNotFoundError(
            "ortops needs ONNX Runtime. Install one of these, and not both: "
            "`pip install onnxruntime` (the extra ortops[cpu]), or "
            "`pip install onnxruntime-gpu` (ortops[gpu]).",
            name="onnxruntime",
        )


def register(
    session_options: onnxruntime.SessionOptions, domains: Iterable[str] | None = None
) -> onnxruntime.SessionOptions:
    """Adds the operators to `session_options`, and returns it. A second call does no harm.

    `domains` chooses among "ortops", "mmcv" and "mmdeploy", and leaves the others free for
    another library. It defaults to the last choice made on these options, or else all.
    """
    if domains is not None:
        names = domains if isinstance(domains, str) else ",".join(domains)
        session_options.add_session_config_entry("ortops.domains", names)
    session_options.register_custom_ops_library(get_library_path())
    return session_options


def InferenceSession(
    path_or_bytes: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
    *args: Any,
    **kwargs: Any,
) -> onnxruntime.InferenceSession:
    """Returns an `onnxruntime.InferenceSession`, from the same arguments, with the operators."""
    require_runtime()
    import onnxruntime

    options = register(sess_options or onnxruntime.SessionOptions())
    return onnxruntime.InferenceSession(path_or_bytes, options, *args, **kwargs)
