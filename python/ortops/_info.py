"""What is installed."""

from dataclasses import dataclass
from importlib import metadata

from ortops._library import get_library_path
from ortops._schema import describe

CUDA_REMEDY = "to get them, build from source with nvcc: ORTOPS_CUDA=ON pip install ."


@dataclass(frozen=True)
class Info:
    version: str
    library: str
    instruction_set: str
    cuda: bool  # Whether the library was built with CUDA kernels.
    packages: dict[str, str]  # The versions of those that ortops works with.
    operators: list[str]  # Each as domain::name.
    cuda_toolkit: str  # The version that built the kernels, such as "13.0", or else empty.
    cuda_architectures: list[str]  # Such as "sm_90".


def info() -> Info:
    """Returns the versions, the instruction set in use, CUDA support and the operators."""
    library = describe()
    packages = {
        name: found.version
        for name in ("onnxruntime", "onnxruntime-gpu", "onnx", "torch")
        for found in metadata.distributions(name=name)
    }
    operators = [
        f"{domain}::{schema.name}"
        for schema in library.schemas.values()
        for domain in schema.domains
    ]
    return Info(
        library.version,
        get_library_path(),
        library.instruction_set,
        library.cuda,
        packages,
        sorted(operators),
        library.cuda_toolkit,
        library.cuda_architectures,
    )
