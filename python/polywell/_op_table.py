"""What Python needs to know of each op, under each of its names."""

from __future__ import annotations

import json
from pathlib import Path

from polywell import _core

OPS = {name: op for op in _core.list_ops() for name in (op.name, *op.aliases)}

# The build writes these for the functions and the methods, as it writes their type stubs.
_DOCSTRINGS_FILE = Path(__file__).with_name("_op_docstrings.json")
_DOCSTRINGS: dict[str, dict[str, str]] = json.loads(_DOCSTRINGS_FILE.read_text())
FUNCTION_DOCSTRINGS, METHOD_DOCSTRINGS = _DOCSTRINGS["functions"], _DOCSTRINGS["methods"]
