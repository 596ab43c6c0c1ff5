"""ortops/capi/ortops.h, in ctypes."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_uint64, c_void_p, py_object

from ortops._library import get_library_path


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_int32),
        ("dtype", c_int32),
        ("channels_last", c_int32),
    )


class Attribute(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", c_int32), ("count", c_int32), ("values", c_void_p))


Allocate = ctypes.CFUNCTYPE(c_int32, py_object, c_int32, POINTER(Tensor))


class Host(ctypes.Structure):
    _fields_ = (
        ("device", c_int32),
        ("threads", c_int32),
        ("stream", c_void_p),
        ("allocate", Allocate),
        ("state", py_object),
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Loads the library. Each call into it releases the GIL."""
    loaded = ctypes.CDLL(get_library_path())
    node_and_inputs = (c_void_p, POINTER(Tensor), c_int32)
    loaded.ortops_last_error.restype = c_char_p
    loaded.ortops_describe.argtypes = (POINTER(c_char_p),)
    loaded.ortops_create.argtypes = (c_char_p, POINTER(Attribute), c_int32, c_int32, c_void_p)
    loaded.ortops_destroy.argtypes = (c_void_p,)
    loaded.ortops_infer.argtypes = (*node_and_inputs, POINTER(Host))
    loaded.ortops_forward.argtypes = (*node_and_inputs, POINTER(Host))
    loaded.ortops_backward.argtypes = (*node_and_inputs, POINTER(Tensor), c_uint64, POINTER(Host))
    loaded.ortops_tune.argtypes = (c_char_p, c_double)
    return loaded


def check(status: int) -> None:
    if status != 0:
        error = {1: ValueError, 2: MemoryError}.get(status, RuntimeError)
        raise error(library().ortops_last_error().decode(errors="replace"))
