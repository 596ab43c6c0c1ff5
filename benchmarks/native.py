"""Runs a case through the C interface, on reused outputs, so that only kernels are timed."""

import numpy as np

from benchmarks.timing import Run
from ortops._node import Host, Node, view
from ortops._schema import describe
from support.cases import Case
from support.runners import NUMPY_DTYPES, dtype_code


class NativeCall:
    def __init__(self, case: Case, threads: int) -> None:
        self.case, self.threads = case, threads
        self.node = Node(case.op, case.attributes, case.output_count)
        self.inputs = [view(x.ctypes.data, dtype_code(x), x.shape, False) for x in case.inputs]
        self.outputs: dict[int, np.ndarray] = {}
        self.gradients: dict[int, np.ndarray] = {}

    def host(self, arrays: dict[int, np.ndarray]) -> Host:
        def allocate(index: int, dtype: int, shape: list[int], _channels_last: bool) -> int:
            if index not in arrays or list(arrays[index].shape) != shape:
                # As the hosts' own memory is, to a cache line.
                size = int(np.prod(shape)) * NUMPY_DTYPES[dtype].itemsize
                memory = np.zeros(size + 64, np.uint8)
                memory = memory[-memory.ctypes.data % 64 :][:size]
                arrays[index] = memory.view(NUMPY_DTYPES[dtype]).reshape(shape)
            return arrays[index].ctypes.data

        return Host(allocate, self.threads)

    def passes(self) -> dict[str, Run]:
        """Forward, and backward if there is a gradient."""
        forward, backward = self.host(self.outputs), self.host(self.gradients)
        runs: dict[str, Run] = {"forward": lambda: self.node.forward(self.inputs, forward)}
        runs["forward"]()
        schema = describe().schemas[self.case.op]
        wanted = [schema.input(index).differentiable for index in range(len(self.inputs))]
        if any(wanted):
            y = self.outputs[0]
            dy = view(y.ctypes.data, dtype_code(y), y.shape, False)
            runs["backward"] = lambda: self.node.backward(self.inputs, dy, wanted, backward)
        return runs
