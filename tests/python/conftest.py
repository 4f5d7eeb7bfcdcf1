import json
import os
import subprocess
import sys
import tempfile

import pytest

_cache = tempfile.TemporaryDirectory()
os.environ["POLYWELL_CACHE_DIR"] = _cache.name
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(_cache.name, "pytorch")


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
    placed = {"device": "sim"} if device == "sim" else {}
    return lambda function, options=None, **flags: torch.compile(
        function, backend="polywell", options=placed | (options or {}), **flags
    )


@pytest.fixture
def bytes_moved(device, tmp_path):
    """What the kernels of a graph read and write, as `polywell explain` reports it."""

    def explain(graph_text):
        (file := tmp_path / "explained.pw").write_text(graph_text)
        command = [
            sys.executable,
            "-m",
            "polywell",
            "explain",
            file,
            f"--device={device}",
            "--json",
        ]
        return sum(x["bytes"] for x in json.loads(subprocess.check_output(command))["groups"])

    return explain
