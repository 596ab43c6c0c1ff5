"""Runs a native node on tensors, and infers its outputs from fake ones."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ortops import _capi
from ortops._node import ABSENT, Host, Node, TensorType, view
from ortops._schema import DType, Port

Inputs = Sequence[Tensor | None]

TORCH_DTYPES: dict[int, torch.dtype] = {
    DType.FLOAT16: torch.float16,
    DType.FLOAT32: torch.float32,
    DType.FLOAT64: torch.float64,
    DType.INT32: torch.int32,
    DType.INT64: torch.int64,
}
NATIVE_DTYPES = {dtype: int(code) for code, dtype in TORCH_DTYPES.items()}
_CHANNEL_AXES = ("C", "M", "D")


def memory_format(channels_last: bool) -> torch.memory_format:
    return torch.channels_last if channels_last else torch.contiguous_format


def is_channels_last(tensor: Tensor, port: Port) -> bool:
    return (
        port.any_layout
        and not tensor.is_contiguous()
        and tensor.is_contiguous(memory_format=torch.channels_last)
    )


def _native_dtype(tensor: Tensor, port: Port) -> int:
    if tensor.dtype not in NATIVE_DTYPES:
        raise TypeError(f"{port.name} is {tensor.dtype}, but must be float16, float32 or float64")
    return NATIVE_DTYPES[tensor.dtype]


class _Call:
    """Holds a call's dense inputs until it ends, and collects its outputs."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []

    def view(self, tensor: Tensor | None, port: Port, channels_last: bool) -> _capi.Tensor:
        if tensor is None:
            return ABSENT
        device = torch.device("cpu") if port.on_cpu else self.device
        if tensor.device != device:
            raise ValueError(f"{port.name} is on {tensor.device}, but must be on {device}")
        dense = tensor.contiguous(memory_format=memory_format(channels_last))
        self.inputs.append(dense)
        return view(dense.data_ptr(), _native_dtype(dense, port), dense.shape, channels_last)

    def views(self, node: Node, inputs: Inputs) -> list[_capi.Tensor]:
        views = []
        for index, tensor in enumerate(inputs):
            port = node.schema.input(index)
            channels_last = tensor is not None and is_channels_last(tensor, port)
            views.append(self.view(tensor, port, channels_last))
        return views

    def allocate(self, _index: int, dtype: int, shape: list[int], channels_last: bool) -> int:
        output = empty(TensorType(dtype, shape, channels_last), self.device)
        self.outputs.append(output)
        return output.data_ptr()

    def run(self, function: Callable[..., None], *arguments: object) -> list[Tensor]:
        if self.device.type == "cpu":
            function(*arguments, Host(self.allocate, torch.get_num_threads()))
        else:
            with torch.cuda.device(self.device):
                stream = torch.cuda.current_stream(self.device.index).cuda_stream
                function(*arguments, Host(self.allocate, stream=stream))
        return self.outputs


def empty(description: TensorType, device: torch.device) -> Tensor:
    return torch.empty(
        description.shape,
        dtype=TORCH_DTYPES[description.dtype],
        device=device,
        memory_format=memory_format(description.channels_last),
    )


def device_of(inputs: Inputs) -> torch.device:
    assert inputs[0] is not None
    return inputs[0].device


def forward(node: Node, inputs: Inputs) -> list[Tensor]:
    call = _Call(device_of(inputs))
    return call.run(node.forward, call.views(node, inputs))


def backward(
    node: Node, inputs: Inputs, output_gradient: Tensor, wanted: Sequence[bool]
) -> list[Tensor]:
    """Returns the wanted gradients. Those of float16 inputs are float32."""
    call = _Call(device_of(inputs))
    views = call.views(node, inputs)
    port = node.schema.outputs[0]
    gradient = call.view(output_gradient, port, port.any_layout and views[0].channels_last)
    return call.run(node.backward, views, gradient, wanted)


def infer(node: Node, inputs: Inputs) -> list[TensorType]:
    """A size that depends on the data is None."""

    def described(index: int, tensor: Tensor, fixes_channels: bool) -> TensorType:
        port = node.schema.input(index)
        shape: list[Any] = list(tensor.shape)
        for axis, name in enumerate(port.dimensions[: len(shape)]):
            if fixes_channels and name in _CHANNEL_AXES:
                shape[axis] = int(shape[axis])
        return TensorType(_native_dtype(tensor, port), shape, is_channels_last(tensor, port))

    # An output can inherit a symbol, but not a quotient or a product, such as heads times channels.
    for fixes_channels in (False, True):
        outputs = node.infer(
            [
                None if tensor is None else described(index, tensor, fixes_channels)
                for index, tensor in enumerate(inputs)
            ]
        )
        if all(size is not None for output in outputs for size in output.shape):
            break
    return outputs
