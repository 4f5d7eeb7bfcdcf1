"""How the core's values print. Nothing here ties a plan to a size."""

from __future__ import annotations

from polywell import _core


def tensor_repr(handle: _core.Tensor) -> str:
    """With the sizes of the call being traced."""
    try:
        dtype = handle.dtype.name
    except _core.Error:
        return "<polywell.Tensor of another trace>"
    shape = ", ".join(map(_length_of, handle.shape))
    return f"<polywell.Tensor {dtype}[{shape}]>"


def _length_of(size: _core.Size) -> str:
    try:
        return str(size.example)
    except _core.Error:
        return "of another trace"


def _size_repr(size: _core.Size) -> str:
    return f"Size({_length_of(size)})"


def _dtype_repr(dtype: _core.DType) -> str:
    return f"polywell.{dtype.name}"


def _launch_repr(launch: _core.Launch) -> str:
    predicted = launch.predicted_us
    time = "" if predicted is None else f", predicted {predicted:.3g} us"
    return (
        f"<polywell.Launch {launch.name}: {launch.scheduler}, "
        f"blocks={launch.blocks}, threads={launch.threads}{time}>"
    )


for _kind, _name, _function in (
    (_core.Size, "__repr__", _size_repr),
    (_core.DType, "__repr__", _dtype_repr),
    (_core.DType, "__str__", _dtype_repr),
    (_core.Launch, "__repr__", _launch_repr),
):
    setattr(_kind, _name, _function)
