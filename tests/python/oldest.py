"""What differs in the oldest PyTorch that the package takes."""

import pytest
import torch

IS_OLDEST = torch.__version__ < "2.11"


def fails_in_oldest(reason):
    """Only for a cause in PyTorch itself."""
    return pytest.mark.xfail(IS_OLDEST, reason=f"PyTorch 2.10 {reason}", strict=True)
