"""Registers the library with ONNX Runtime."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ortops._extras import OLDEST_ONNX, is_installed, require
from ortops._library import get_library_path

if TYPE_CHECKING:
    import onnxruntime

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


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


@contextmanager
def _reading_data_from(folder: Path, options: Any) -> Iterator[None]:
    """The setting must not outlast the block, since the options may open other models."""
    options.add_session_config_entry(_DATA_FOLDER, str(folder))
    try:
        yield
    finally:
        options.add_session_config_entry(_DATA_FOLDER, "")


def _open(
    create: Callable[..., Any],
    accelerate: bool,
    /,
    path_or_bytes: Any,
    sess_options: Any = None,
    providers: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`create` takes the arguments of the runtime's `InferenceSession`, and returns the session."""
    import onnxruntime

    options, folder = register(sess_options or onnxruntime.SessionOptions()), None
    if accelerate:
        from ortops._tools.in_memory import for_session

        path_or_bytes, folder = for_session(path_or_bytes, options, providers)
    arguments = path_or_bytes, options, providers, *args
    if folder is None:
        return create(*arguments, **kwargs)
    reading = _reading_data_from(folder, options)
    session = reading(create)(*arguments, **kwargs)
    # That method opens the model again. The proxy lets the session end with its last use.
    session.set_providers = partial(reading(type(session).set_providers), weakref.proxy(session))
    return session


def InferenceSession(
    path_or_bytes: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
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

    create = onnxruntime.InferenceSession
    return _open(create, accelerate, path_or_bytes, sess_options, *args, **kwargs)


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

    def registering(self: Any, /, *args: Any, **kwargs: Any) -> None:
        def create(*arguments: Any, **keywords: Any) -> Any:
            original(self, *arguments, **keywords)
            return self

        _open(create, accelerate, *args, **kwargs)

    with ExitStack() as changes:
        if is_installed("onnx", OLDEST_ONNX):
            from ortops._tools.symbolic_shapes import inferring_our_nodes

            changes.enter_context(inferring_our_nodes())
        onnxruntime.InferenceSession.__init__ = registering
        changes.callback(setattr, onnxruntime.InferenceSession, "__init__", original)
        yield
