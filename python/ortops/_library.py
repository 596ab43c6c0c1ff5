"""Finds the shared library."""

import sys
from importlib import resources

_FILE_NAMES = {"win32": "ortops.dll", "darwin": "libortops.dylib"}


def get_library_path() -> str:
    """Returns the path of the shared library, for `register_custom_ops_library` and the like."""
    # In an editable install, the library is not beside this file.
    return str(resources.files("ortops") / _FILE_NAMES.get(sys.platform, "libortops.so"))
