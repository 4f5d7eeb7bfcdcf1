import os
import tempfile

import pytest

_cache = tempfile.TemporaryDirectory()
os.environ["POLYWELL_CACHE_DIR"] = _cache.name


@pytest.fixture(params=os.environ.get("POLYWELL_TEST_PYTHON_DEVICES", "cpu,sim").split(","))
def device(request):
    """Where the kernels run. The tensors are on the CPU either way."""
    return request.param


@pytest.fixture
def compiled(device):
    """torch.compile with Polywell, on the test's device."""
    import torch

    torch.compiler.reset()
    torch.manual_seed(0)
    options = {"device": "sim"} if device == "sim" else None
    return lambda function, **flags: torch.compile(
        function, backend="polywell", options=options, **flags
    )
