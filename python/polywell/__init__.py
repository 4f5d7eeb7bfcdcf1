"""Fuses tensor programs into as few kernels as possible.

@polywell.fuse
def rms_norm(x, w):
    return x * polywell.rsqrt(polywell.mean(x * x, -1, keepdim=True) + 1e-6) * w
"""

import atexit as _atexit
import typing as _typing

from polywell import _core, _numpy_functions, _sizes  # noqa: F401  The last two extend classes.
from polywell._arrays import synchronize as synchronize
from polywell._core import DType as DType
from polywell._core import Error as Error
from polywell._core import InternalError as InternalError
from polywell._core import Launch as Launch
from polywell._core import Size as Size
from polywell._core import list_ops as list_ops
from polywell._core import manual_seed as manual_seed
from polywell._fusion import Fusion as Fusion
from polywell._fusion import fuse as fuse
from polywell._tensor import Tensor as Tensor
from polywell.ops import *  # noqa: F403

__version__ = _core.version

# Nothing else would report a bad index in the last call on a GPU.
_atexit.register(_core.report_last_calls)

boolean = DType.boolean
u8 = DType.u8
i8 = DType.i8
i16 = DType.i16
i32 = DType.i32
i64 = DType.i64
f8e4m3 = DType.f8e4m3
f8e5m2 = DType.f8e5m2
f16 = DType.f16
bf16 = DType.bf16
f32 = DType.f32
f64 = DType.f64

# Hidden from type checkers, which would otherwise accept any name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.NoReturn:
        unknown = f"module 'polywell' has no attribute {name!r}"
        raise AttributeError(_core.only_in_pytorch(name) or unknown)
