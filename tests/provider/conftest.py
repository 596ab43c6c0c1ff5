"""tests/native/test_native.py runs this folder, in a Python that has the stand-ins."""

import ctypes
import os

import pytest

from support.stand_ins import FOLDER

collect_ignore_glob = [] if os.environ.get("LD_LIBRARY_PATH") == str(FOLDER) else ["test_*.py"]


class StandIn:
    def __init__(self):
        self.runtime = ctypes.CDLL("libcudart.so.13")
        self.runtime.stand_in_launches.restype = ctypes.c_char_p
        self.error = ctypes.c_int.in_dll(self.runtime, "stand_in_error")
        self.error.value = 0
        self.launches()

    def launches(self):
        """Those since the last call, each as "ours" or "theirs", its stream and its device."""
        lines = map(str.split, self.runtime.stand_in_launches().decode().splitlines())
        return [(owner, int(stream), int(device)) for owner, stream, device in lines]

    def new_stream(self):
        stream = ctypes.c_void_p()
        self.runtime.cudaStreamCreate(ctypes.byref(stream))
        return stream.value


@pytest.fixture(autouse=True)
def cuda():
    return StandIn()
