"""The ways to run a case. The suites in tests/operators take one through `--runner`."""

import numpy as np
import pytest

from ortops._node import Host, Node, view
from ortops._schema import DType, describe
from support import tuning
from support.zero_border_cases import ATTENTION

NUMPY_DTYPES = {code: np.dtype(code.name.lower()) for code in DType}


def dtype_code(array):
    return DType[array.dtype.name.upper()]


def is_channels_last(array):
    if array.ndim != 4 or array.flags.c_contiguous:
        return False
    return array.transpose(0, 2, 3, 1).flags.c_contiguous


def channels_last(array):
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def in_channels_last(case):
    """Moves every feature map to the other layout."""
    if case.op == ATTENTION:
        return case
    for index in range(1, len(case.inputs)) if case.op.startswith("MultiScale") else [0]:
        case = case.with_input(index, channels_last(case.inputs[index]))
    return case


def dense(array):
    return array if is_channels_last(array) else np.asarray(array, order="C")


class NativeRunner:
    """The C interface, in this process."""

    on_cuda = False

    def tuned(self, **settings):
        return tuning.tuned(**settings)

    def forward(self, case, threads=None):
        """Plans for exactly `threads`, if they are given."""
        if self.on_cuda and describe().schemas[case.op].kernel != "cpu_and_cuda":
            pytest.skip("has no CUDA kernel of ours")
        return self._run(case, threads or 1)

    def backward(self, case, output_gradient, indices, threads=1):
        """Returns the gradients of the inputs at `indices`."""
        wanted = [index in indices for index in range(len(case.inputs))]
        return self._run(case, threads, output_gradient, wanted)

    def _run(self, case, threads, output_gradient=None, wanted=()):
        node = Node(case.op, case.attributes, case.output_count)
        arrays = [dense(array) for array in [*case.inputs, output_gradient] if array is not None]
        views = [view(a.ctypes.data, dtype_code(a), a.shape, is_channels_last(a)) for a in arrays]
        outputs = []

        def allocate(_index, dtype, shape, last):
            # Filled, so that an element that is never written shows.
            output = np.full(shape, 12345, NUMPY_DTYPES[dtype])
            outputs.append(channels_last(output) if last else output)
            return outputs[-1].ctypes.data

        if output_gradient is None:
            node.forward(views, Host(allocate, threads))
        else:
            node.backward(views[:-1], views[-1], wanted, Host(allocate, threads))
        return outputs


class SessionRunner(NativeRunner):
    """ONNX Runtime. What it cannot do goes to the C interface.

    It has no gradients and no other layouts, and a fresh session plans for all the processors,
    however many threads it is given.
    """

    def forward(self, case, threads=None, opset=17):
        from support.models import feeds, model_of, session_for

        if threads or any(map(is_channels_last, case.inputs)):
            return super().forward(case, threads)
        return session_for(model_of(case, opset), threads=2).run(None, feeds(case))


class TorchRunner(NativeRunner):
    """PyTorch's memory and current stream, on any device."""

    def __init__(self, device):
        self.device = device
        self.on_cuda = device == "cuda"

    def _run(self, case, threads, output_gradient=None, wanted=()):
        import torch
        from ortops.export import _native

        def moved(array, on_cpu=False):
            return torch.from_numpy(dense(array).copy("K")).to("cpu" if on_cpu else self.device)

        node = Node(case.op, case.attributes, case.output_count)
        inputs = [moved(array, node.schema.input(k).on_cpu) for k, array in enumerate(case.inputs)]
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            if output_gradient is None:
                outputs = _native.forward(node, inputs)
            else:
                outputs = _native.backward(node, inputs, moved(output_gradient), wanted)
        finally:
            torch.set_num_threads(before)
        return [output.cpu().numpy() for output in outputs]
