"""Runs cases in tests/native/driver.cc, which documents the messages by reading them."""

import shlex
import struct
import subprocess
from contextlib import contextmanager

import numpy as np

from ortops._node import encode_attribute
from support.runners import NUMPY_DTYPES, NativeRunner, dense, dtype_code, is_channels_last
from support.tuning import strategies_in


def number(value):
    return struct.pack("q", value)


def blob(data):
    return number(len(data)) + data


def tensor(array):
    array = dense(array)
    layout = number(dtype_code(array)) + number(is_channels_last(array))
    return layout + blob(np.int64(array.shape).tobytes()) + blob(array.ravel("K").tobytes())


def attribute(name, value):
    kind, values = encode_attribute(value)
    return blob(name.encode() + b"\0") + number(kind) + number(len(values)) + blob(bytes(values))


def setting(name, value):
    return blob(name.encode() + b"\0") + struct.pack("d", value)


def sequence(items):
    return number(len(items)) + b"".join(items)


class DriverRunner(NativeRunner):
    def __init__(self, command, stderr=None):
        arguments = shlex.split(command)
        self.on_cuda = arguments[-2] == "1"
        self.settings, self.taken = {}, set()
        self.process = subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
        )

    @contextmanager
    def tuned(self, **settings):
        self.settings, self.taken = settings, set()
        try:
            yield self.taken
        finally:
            self.settings, self.taken = {}, set()

    def close(self):
        """A sanitizer reports leaks and races in the exit status."""
        self.process.stdin.close()
        assert self.process.wait() == 0

    def _run(self, case, threads, output_gradient=None, wanted=()):
        parts = [
            sequence([setting(*item) for item in self.settings.items()]),
            blob(case.op.encode() + b"\0"),
            sequence([attribute(*item) for item in case.attributes.items()]),
            number(case.output_count),
            number(threads),
            sequence([tensor(array) for array in case.inputs]),
            number(sum(flag << index for index, flag in enumerate(wanted))),
            b"" if output_gradient is None else tensor(output_gradient),
        ]
        self.process.stdin.write(b"".join(parts))
        self.process.stdin.flush()
        error = self._blob().decode()
        outputs = [self._tensor() for _ in range(self._number())]
        self.taken |= strategies_in(self._number())
        if error:
            raise ValueError(error)
        return outputs

    def _number(self):
        if not (data := self.process.stdout.read(8)):
            raise ChildProcessError(f"the driver ended with status {self.process.wait()}")
        return struct.unpack("q", data)[0]

    def _blob(self):
        return self.process.stdout.read(self._number())

    def _tensor(self):
        dtype, last = NUMPY_DTYPES[self._number()], self._number()
        shape, values = np.frombuffer(self._blob(), np.int64), np.frombuffer(self._blob(), dtype)
        return (
            values.reshape(shape[[0, 2, 3, 1]]).transpose(0, 3, 1, 2)
            if last
            else values.reshape(shape)
        )
