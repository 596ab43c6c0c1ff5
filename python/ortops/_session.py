"""Registers the library with ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from ortops._extras import OLDEST_ONNX, is_installed, require
from ortops._library import get_library_path

if TYPE_CHECKING:
    import onnxruntime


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


def _prepared(
    path_or_bytes: Any, options: Any, providers: Any, accelerate: bool
) -> tuple[Any, onnxruntime.SessionOptions]:
    import onnxruntime

    options = register(options or onnxruntime.SessionOptions())
    if accelerate:
        from ortops._tools.in_memory import for_session

        path_or_bytes = for_session(path_or_bytes, options, providers)
    return path_or_bytes, options


def InferenceSession(
    path_or_bytes: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
    providers: Any = None,
    *args: Any,
    accelerate: bool = False,
    **kwargs: Any,
) -> onnxruntime.InferenceSession:
    """Returns an `onnxruntime.InferenceSession`, from the same arguments, with the operators.

    With `accelerate`, the model is first rewritten in memory for these providers, as
    `ortops.accelerate` would rewrite its file.
    """
    require("onnxruntime")
    import onnxruntime

    prepared = _prepared(path_or_bytes, sess_options, providers, accelerate)
    return onnxruntime.InferenceSession(*prepared, providers, *args, **kwargs)


@contextmanager
def registered(accelerate: bool = False) -> Iterator[None]:
    """Registers the operators in every `InferenceSession` that is created inside the block.

    This is for tools that open a session of their own, such as ONNX Runtime's quantiser. Where
    onnx 1.19 or later is installed, their shape inference understands the operators too. With
    `accelerate`, each of their models is rewritten as by `InferenceSession`.
    """
    require("onnxruntime")
    import onnxruntime

    original = onnxruntime.InferenceSession.__init__

    def registering(
        self: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        prepared = _prepared(path_or_bytes, sess_options, providers, accelerate)
        original(self, *prepared, providers, *args, **kwargs)

    with ExitStack() as changes:
        if is_installed("onnx", OLDEST_ONNX):
            from ortops._tools.symbolic_shapes import inferring_our_nodes

            changes.enter_context(inferring_our_nodes())
        onnxruntime.InferenceSession.__init__ = registering
        changes.callback(setattr, onnxruntime.InferenceSession, "__init__", original)
        yield
