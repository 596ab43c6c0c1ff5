"""Defines a node's PyTorch operators from its schema.

For a node such as RoIPool there are three. `roi_pool_forward` and `roi_pool_backward` call the
library. `roi_pool` is what graphs hold: it becomes the ONNX node during an export, and
`roi_pool_forward` otherwise. The choice is made inside an operator, and not in Python around it,
so that it is made again when a saved ExportedProgram or a branch of torch.cond is exported.
"""

import functools
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ortops._node import Node
from ortops._schema import AttributeType, Port, describe

from . import _native, _onnx
from ._native import Inputs

_LIBRARY = torch.library.Library("ortops", "DEF")

_ATTRIBUTE_TYPES = {
    AttributeType.FLOAT: "float",
    AttributeType.INT: "int",
    AttributeType.STRING: "str",
    AttributeType.FLOATS: "float[]",
    AttributeType.INTS: "int[]",
}


def _tensor_type(port: Port) -> str:
    return "Tensor[]" if port.variadic else "Tensor?" if port.optional else "Tensor"


def _alert_not_deterministic(name: str) -> None:
    """Gradients that are added with atomics come in no fixed order."""
    if not torch.are_deterministic_algorithms_enabled():
        return
    message = (
        f"{name} does not have a deterministic implementation on CUDA, but you set "
        "'torch.use_deterministic_algorithms(True)'. Its CPU implementation is deterministic."
    )
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, stacklevel=1)


class _Operator:
    def __init__(self, node_name: str, name: str, argument_names: Mapping[str, str]) -> None:
        self.schema = describe().schemas[node_name]
        self.name = name
        self.argument_names = argument_names
        self.output_count = sum(not port.optional for port in self.schema.outputs)
        self.cached_node = functools.lru_cache(maxsize=256)(self.create_node)

    def register(self) -> Any:
        parameters = [f"{_tensor_type(port)} {port.name}" for port in self.schema.inputs]
        # The library supplies the defaults, and says what is missing.
        parameters += [
            f"{_ATTRIBUTE_TYPES[item.type]}? {item.name}=None" for item in self.schema.attributes
        ]
        signature = ", ".join(parameters)
        results = ", ".join(["Tensor"] * self.output_count)

        self.forward_op = self.define("_forward", f"({signature}) -> ({results})")
        self.implement(self.forward_op, self.forward, self.fake_forward)
        self.backward_op = self.define(
            "_backward", f"(Tensor gradient, bool[] wanted, {signature}) -> Tensor[]"
        )
        self.implement(self.backward_op, self.backward, self.fake_backward)
        torch.library.register_autograd(
            self.forward_op, self.differentiate, setup_context=self.save, lib=_LIBRARY
        )
        torch.library.register_autograd(self.backward_op, self.refuse_second, lib=_LIBRARY)

        public_op = self.define("", f"({signature}) -> ({results})")
        torch.library.impl(
            public_op.name(), "CompositeImplicitAutograd", self.export_or_run, lib=_LIBRARY
        )
        _onnx.register_symbolic(public_op.name(), self.schema, self.output_count)
        # TorchScript can call an operator only by its name, not by one of its overloads.
        return public_op.overloadpacket

    def define(self, suffix: str, signature: str) -> Any:
        name = self.name + suffix
        tags = (torch.Tag.pt2_compliant_tag,)
        torch.library.define(f"ortops::{name}", signature, lib=_LIBRARY, tags=tags)
        return getattr(torch.ops.ortops, name).default

    def implement(self, op: Any, real: Callable[..., Any], fake: Callable[..., Any]) -> None:
        for key in ("CPU", "CUDA"):
            _LIBRARY.impl(op, self.in_callers_terms(real), key)
        torch.library.register_fake(op, self.in_callers_terms(fake), lib=_LIBRARY)

    def in_callers_terms(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The library's messages name the node's inputs; users know the function's arguments."""

        def translating(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except ValueError as error:
                raise ValueError(self.translated(str(error))) from None

        return translating

    def translated(self, message: str) -> str:
        message = message.replace(" attribute ", " ")
        return re.sub(r"\w+", lambda word: self.argument_names.get(word[0], word[0]), message)

    def create_node(self, *values: object) -> Node:
        return Node(self.schema.name, self.named(values), self.output_count)

    def named(self, values: Sequence[object]) -> dict[str, Any]:
        """The dispatcher puts keywords in the schema's order, and drops the last if unset."""
        names = (item.name for item in self.schema.attributes)
        return dict(zip(names, values, strict=False))

    def flatten(self, arguments: Sequence[Any]) -> list[Any]:
        """Gives one item for each input tensor."""
        *leading, last = arguments[: len(self.schema.inputs)]
        return [*leading, *last] if self.schema.inputs[-1].variadic else [*leading, last]

    def nest(self, items: Sequence[Any]) -> list[Any]:
        leading = len(self.schema.inputs) - 1
        variadic = self.schema.inputs[-1].variadic
        return [*items[:leading], list(items[leading:])] if variadic else list(items)

    def split(self, arguments: Sequence[Any]) -> tuple[Node, Inputs]:
        values = arguments[len(self.schema.inputs) :]
        key = [tuple(value) if isinstance(value, list) else value for value in values]
        return self.cached_node(*key), self.flatten(arguments)

    def results(self, outputs: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
        return outputs[0] if self.output_count == 1 else tuple(outputs)

    def export_or_run(self, *arguments: Any) -> Any:
        inputs = self.flatten(arguments)
        if _onnx.is_exporting():
            node, _ = self.in_callers_terms(self.split)(arguments)
            outputs = self.in_callers_terms(_native.infer)(node, inputs)
            attributes = self.named(arguments[len(self.schema.inputs) :])
            return self.results(_onnx.emit(self.schema, inputs, attributes, outputs))
        for tensor in inputs:
            # PyTorch would drop the tangent without a word.
            if tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None:
                raise NotImplementedError(f"{self.name} has no forward-mode derivative")
        return self.forward_op(*arguments)

    def forward(self, *arguments: Any) -> Any:
        return self.results(_native.forward(*self.split(arguments)))

    def fake_forward(self, *arguments: Any) -> Any:
        node, inputs = self.split(arguments)
        count = functools.cache(lambda: torch.library.get_ctx().new_dynamic_size())
        outputs = [
            output._replace(shape=[count() if size is None else size for size in output.shape])
            for output in _native.infer(node, inputs)
        ]
        return self.results([_native.empty(item, _native.device_of(inputs)) for item in outputs])

    def save(self, ctx: Any, inputs: Sequence[Any], output: object) -> None:
        ctx.save_for_backward(*self.flatten(inputs))
        ctx.attributes = inputs[len(self.schema.inputs) :]

    def differentiate(self, ctx: Any, gradient: Tensor, *_others: Tensor) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        # As in torchvision and mmcv, boxes are constants even if they require a gradient.
        wanted = [
            bool(flag) and self.schema.input(index).differentiable
            for index, flag in enumerate(self.flatten(ctx.needs_input_grad))
        ]
        arguments = *self.nest(tensors), *ctx.attributes
        found = iter(self.backward_op(gradient, wanted, *arguments) if any(wanted) else ())
        gradients = [
            next(found).to(tensor.dtype) if flag else None
            for tensor, flag in zip(tensors, wanted, strict=True)
        ]
        return *self.nest(gradients), *[None] * len(ctx.attributes)

    def backward(self, gradient: Tensor, wanted: list[bool], *arguments: Any) -> list[Tensor]:
        if gradient.is_cuda and self.schema.atomic_gradients:
            _alert_not_deterministic(f"{self.name}_backward")
        return _native.backward(*self.split(arguments), gradient, wanted)

    def fake_backward(self, _gradient: Tensor, wanted: list[bool], *arguments: Any) -> list[Tensor]:
        return [
            torch.empty_like(
                tensor,
                dtype=torch.promote_types(tensor.dtype, torch.float32),
                memory_format=_native.memory_format(
                    _native.is_channels_last(tensor, self.schema.input(index))
                ),
            )
            for index, tensor in enumerate(self.flatten(arguments))
            if wanted[index]
        ]

    def refuse_second(self, _ctx: Any, *_gradients: Any) -> None:
        raise NotImplementedError(f"{self.name} has no second derivative")


def define(node_name: str, name: str, **argument_names: str) -> Any:
    """Returns the operator `ortops::<name>`. It takes the node's inputs, and attributes by name.

    `argument_names` gives the names that the Python function has for those.
    """
    return _Operator(node_name, name, {"X": "input"} | argument_names).register()
