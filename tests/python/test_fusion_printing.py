"""Values print what they are, and ops say what they do."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import polywell as pw

CONFIGURATION = Path(__file__).parents[2] / "pyproject.toml"
SNIPPET = """
import polywell as pw
def f(x: pw.Tensor) -> pw.Tensor:
    a, b = x.softmax(-1).float().chunk(2)
    x.sofmax(-1)  # wrong
    x.exp().sofmax(-1)  # wrong
    pw.sofmax(x, -1)  # wrong
    x.softmax()  # wrong
    x.max(1).valeus  # wrong
    return pw.softmax(a, -1).add_(b).sum(axis=0, keepdims=True).max(1).values * x.size(0)
"""


def test_printing_a_tensor_or_a_size_ties_the_plan_to_nothing(capsys):
    @pw.fuse
    def function(x):
        print(x[1:].half(), x.shape, x.dtype, x.sum())
        return x * 2

    function(np.ones((40, 8), np.float32)), function(np.ones((44, 8), np.float32))
    assert function.compilations == 1
    assert capsys.readouterr().out == (
        "<polywell.Tensor f16[39, 8]> (Size(40), Size(8)) polywell.f32 <polywell.Tensor f32[]>\n"
    )


def test_values_still_print_after_their_trace():
    kept = []
    pw.fuse(lambda x: kept.extend([x, x.shape[0]]) or x * 2)(np.ones(40))
    assert repr(kept) == "[<polywell.Tensor of another trace>, Size(of another trace)]"
    assert repr(pw.Size(3)) == "Size(3)"


def test_a_fusion_and_its_launches_print():
    fusion = pw.fuse(lambda x: x * 2, name="twice", device="sim", fast_math=True)
    (launch,) = fusion.launches(np.ones(4))
    assert repr(fusion) == "<polywell.Fusion twice, device='sim', fast_math=True, compilations=1>"
    assert launch.name in repr(launch) and f"threads={launch.threads}, predicted" in repr(launch)


def test_every_op_has_its_signature_and_a_sentence():
    for op in pw.list_ops():
        for name in (op.name, *op.aliases):
            for owner in [pw.Tensor] if name == "allow_alias" else [pw, pw.Tensor]:
                docstring = getattr(owner, name).__doc__
                assert re.match(rf"{name}\(.*\)\n\n\s*\S.*\.", docstring, re.DOTALL), name
    assert pw.lerp.__doc__ == "lerp(input, end, weight)\n\nstart + weight * (end - start)."
    assert pw.Tensor.lerp.__doc__ == pw.lerp.__doc__


def test_mypy_catches_misspelt_methods_and_functions(tmp_path):
    (tmp_path / "snippet.py").write_text(SNIPPET)
    command = [sys.executable, "-m", "mypy", f"--config-file={CONFIGURATION}", "snippet.py"]
    command.append(f"--cache-dir={os.devnull}")
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    flagged = {int(line) for line in re.findall(r"snippet\.py:(\d+): error", output)}
    wrong = {k for k, line in enumerate(SNIPPET.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, output
