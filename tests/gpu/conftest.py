import pytest
import torch

import ortops


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    assert ortops.info().cuda, "there is a GPU, but the library was built without CUDA"
