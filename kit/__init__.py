"""Tests and times Polywell on a machine with a GPU: see docs/kit.md.

This process only starts others and writes the report. It loads neither Polywell nor PyTorch, so it
outlives whatever they do.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

sys.path.append(str(ROOT / "benchmarks"))
