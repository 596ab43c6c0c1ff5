"""The operators, as the library describes them."""

import ctypes
import functools
import json
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from ortops import _capi


class DType(IntEnum):
    """The values are ONNX's."""

    FLOAT32 = 1
    INT32 = 6
    INT64 = 7
    FLOAT16 = 10
    FLOAT64 = 11


class AttributeType(IntEnum):
    """The values are ONNX's."""

    FLOAT = 1
    INT = 2
    STRING = 3
    FLOATS = 6
    INTS = 7


@dataclass(frozen=True)
class Port:
    name: str
    type: Literal["feature", "geometry", "listed"]
    dtypes: list[DType]  # Those of a "listed" port.
    dimensions: list[str]
    doc: str
    optional: bool
    variadic: bool
    differentiable: bool
    any_layout: bool
    full_precision: bool
    other_shapes: bool  # Then `dimensions` are only the usual ones.
    lists_rows: bool  # An output of indices, with a row for each that the node selects.
    on_cpu: bool  # An input of sizes, which lies in CPU memory on every device.


@dataclass(frozen=True)
class Attribute:
    name: str
    aliases: list[str]
    type: AttributeType
    doc: str
    required: bool
    default: object
    expectation: str

    @property
    def spellings(self) -> list[str]:
        return [self.name, *self.aliases]


@dataclass(frozen=True)
class Schema:
    name: str
    aliases: list[str]  # Exporters write these only with no domain.
    doc: str
    domains: list[str]
    feature_types: list[DType]
    inputs: list[Port]
    outputs: list[Port]
    attributes: list[Attribute]
    runs_on_cuda: bool  # In this build.
    kernel: Literal["cpu_and_cuda", "cpu_only", "delegated_on_cuda"]
    atomic_gradients: bool  # On CUDA.

    def input(self, index: int) -> Port:
        """A variadic input comes last, and stands for all further positions."""
        return self.inputs[min(index, len(self.inputs) - 1)]


@dataclass(frozen=True)
class Description:
    version: str
    opset: int
    instruction_set: str
    cuda: bool
    cuda_toolkit: str
    cuda_architectures: list[str]
    costs: dict[str, float]  # The defaults of the CPU's cost model.
    strategies: list[str]
    schemas: dict[str, Schema]


def _port(fields: dict[str, Any]) -> Port:
    parsed: dict[str, Any] = {"dtypes": [DType(code) for code in fields["dtypes"]]}
    return Port(**fields | parsed)


def _schema(fields: dict[str, Any]) -> Schema:
    parsed: dict[str, Any] = {
        "feature_types": [DType(code) for code in fields["feature_types"]],
        "inputs": [_port(port) for port in fields["inputs"]],
        "outputs": [_port(port) for port in fields["outputs"]],
        "attributes": [
            Attribute(**item | {"type": AttributeType(item["type"])})
            for item in fields["attributes"]
        ],
    }
    return Schema(**fields | parsed)


@functools.cache
def describe() -> Description:
    text = ctypes.c_char_p()
    _capi.check(_capi.library().ortops_describe(ctypes.byref(text)))
    fields = json.loads(text.value or b"")
    schemas = {schema["name"]: _schema(schema) for schema in fields["schemas"]}
    return Description(**fields | {"schemas": schemas})
