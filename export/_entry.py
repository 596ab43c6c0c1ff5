"""Decorators that let our functions and modules be called as their originals can."""

import functools
from collections.abc import Callable, Iterable

from torch.fx import Proxy


def _standing_for[**Arguments, Result](
    function: Callable[Arguments, Result], wrapper: Callable[Arguments, Result]
) -> Callable[Arguments, Result]:
    # TorchScript cannot compile *args, so it is handed the function itself.
    vars(wrapper)["__prepare_scriptable__"] = lambda: function
    return functools.wraps(function)(wrapper)


def also_takes[**Arguments, Result](
    **aliases: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Accepts the original's keywords, each in place of one of ours."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        def renaming(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            for alias, name in aliases.items():
                if alias not in kwargs:
                    continue
                if name in kwargs:
                    raise TypeError(f"{alias} is another name for {name}, so give only one")
                kwargs[name] = kwargs.pop(alias)
            return function(*args, **kwargs)

        return _standing_for(function, renaming)

    return decorate


def _first_proxy(values: Iterable[object]) -> Proxy | None:
    for value in values:
        if isinstance(value, Proxy):
            return value
        if isinstance(value, (dict, list, tuple)):
            inner = _first_proxy(value.values() if isinstance(value, dict) else value)
            if inner is not None:
                return inner
    return None


def fx_leaf[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Makes torch.fx record a call as one node, since the checks inside need real tensors.

    `torch.fx.wrap` would cover only calls from the module that defines the function.
    """

    def recording(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        proxy = _first_proxy((*args, *kwargs.values()))
        if proxy is None:
            return function(*args, **kwargs)
        return proxy.tracer.create_proxy("call_function", recording, args, kwargs)  # type: ignore[return-value]

    return _standing_for(function, recording)
