"""An operator with its attributes, run through the C interface on memory that the caller owns."""

import array
import ctypes
import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ortops import _capi
from ortops._schema import AttributeType, describe

ABSENT = _capi.Tensor()

# Given an output's index, type, shape and whether it is channels-last, returns its address.
Allocator = Callable[[int, int, list[int], bool], int]


class TensorType(NamedTuple):
    dtype: int
    shape: Sequence[Any]  # Each size is an int, any other object as a symbol, or None if unknown.
    channels_last: bool = False


@functools.lru_cache(maxsize=1024)
def _sizes(shape: tuple[int, ...]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(shape))(*shape)


def view(address: int, dtype: int, shape: tuple[int, ...], channels_last: bool) -> _capi.Tensor:
    return _capi.Tensor(address, _sizes(shape), len(shape), dtype, channels_last)


class Host:
    """What one call borrows. `stream` is that of the current CUDA device, or None on the CPU."""

    def __init__(self, allocator: Allocator, threads: int = 1, stream: int | None = None) -> None:
        self.allocator = allocator
        self.threads = threads
        self.stream = stream
        self.error: BaseException | None = None

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        host = _capi.Host(self.stream is not None, self.threads, self.stream, _allocate, self)
        status = function(*arguments, host)
        if self.error is not None:
            raise self.error
        _capi.check(status)


@_capi.Allocate  # type: ignore[untyped-decorator]
def _allocate(host: Host, index: int, pointer: Any) -> bool:
    # ctypes would print an exception and go on, so it is carried around the native call.
    try:
        output = pointer[0]
        shape = output.shape[: output.rank]
        output.data = host.allocator(index, output.dtype, shape, output.channels_last)
    except BaseException as error:
        host.error = error
        return False
    return True


def encode_attribute(value: object) -> "tuple[int, array.array[Any]]":
    if isinstance(value, str | bytes):
        text = value.encode() if isinstance(value, str) else value
        return AttributeType.STRING, array.array("B", text)
    is_list = isinstance(value, list | tuple)
    items: Any = value if is_list else [value]
    if all(isinstance(item, int) for item in items):
        return AttributeType.INTS if is_list else AttributeType.INT, array.array("q", items)
    if all(isinstance(item, int | float) for item in items):
        return AttributeType.FLOATS if is_list else AttributeType.FLOAT, array.array("f", items)
    return 0, array.array("B")


class _Symbols[Symbol]:
    """Numbers the symbols as the library expects: from -2 downwards, with -1 for unknown."""

    def __init__(self) -> None:
        self._symbols: list[Symbol | None] = [None]

    def encode(self, size: int | Symbol | None) -> int:
        if isinstance(size, int) and size >= 0:
            return size
        if size is None or isinstance(size, int):
            return -1
        self._symbols.append(size)
        return -len(self._symbols)

    def decode(self, size: int) -> int | Symbol | None:
        return size if size >= 0 else self._symbols[-size - 1]


def _array(tensors: Sequence[_capi.Tensor]) -> "tuple[ctypes.Array[_capi.Tensor], int]":
    return (_capi.Tensor * len(tensors))(*tensors), len(tensors)


class Node:
    """Raises ValueError for a bad attribute. Those that are None are left out."""

    def __init__(self, name: str, attributes: Mapping[str, object], output_count: int) -> None:
        self.schema = describe().schemas[name]
        self._library = _capi.library()
        encoded = {
            key: encode_attribute(value) for key, value in attributes.items() if value is not None
        }
        table = (_capi.Attribute * len(encoded))()
        for index, (key, (kind, values)) in enumerate(encoded.items()):
            table[index] = _capi.Attribute(key.encode(), kind, len(values), values.buffer_info()[0])
        self._handle = ctypes.c_void_p()
        handle = ctypes.byref(self._handle)
        _capi.check(
            self._library.ortops_create(name.encode(), table, len(table), output_count, handle)
        )
        # Other threads may still be running the node when the interpreter exits.
        weakref.finalize(self, self._library.ortops_destroy, self._handle).atexit = False

    def infer(self, inputs: Sequence[TensorType | None]) -> list[TensorType]:
        symbols = _Symbols[Any]()
        views = [
            view(0, item.dtype, tuple(map(symbols.encode, item.shape)), item.channels_last)
            if item
            else ABSENT
            for item in inputs
        ]
        outputs = []

        def record(_index: int, dtype: int, shape: list[int], channels_last: bool) -> int:
            outputs.append(TensorType(dtype, list(map(symbols.decode, shape)), bool(channels_last)))
            return 0

        Host(record).call(self._library.ortops_infer, self._handle, *_array(views))
        return outputs

    def forward(self, inputs: Sequence[_capi.Tensor], host: Host) -> None:
        host.call(self._library.ortops_forward, self._handle, *_array(inputs))

    def backward(
        self,
        inputs: Sequence[_capi.Tensor],
        output_gradient: _capi.Tensor,
        wanted: Sequence[bool],
        host: Host,
    ) -> None:
        """Allocates the gradient of input i, if it is wanted, as output i."""
        mask = sum(flag << index for index, flag in enumerate(wanted))
        function = self._library.ortops_backward
        host.call(function, self._handle, *_array(inputs), output_gradient, mask)
