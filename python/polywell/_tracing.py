"""Whether this thread is tracing a fusion, and for which library's arrays."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator


class _State(threading.local):
    is_under_way = False
    # Where PyTorch and NumPy read the same code differently, the call's library decides.
    follows_pytorch = True


this_thread = _State()


@contextlib.contextmanager
def under_way(follows_pytorch: bool) -> Iterator[None]:
    outer = this_thread.is_under_way, this_thread.follows_pytorch
    this_thread.is_under_way, this_thread.follows_pytorch = True, follows_pytorch
    try:
        yield
    finally:
        this_thread.is_under_way, this_thread.follows_pytorch = outer
