"""What each ATen op means in Polywell's ops. Importing a module adds its rules to RULES."""

from polywell.torch.lowering import (  # noqa: F401
    bags,
    depthwise_gradients,
    distances,
    factories,
    float_bits,
    foreach,
    indexing,
    medians,
    orders,
    padding_gradients,
    pointwise,
    pooling_gradients,
    products,
    reductions,
    runs,
    scatters,
    searches,
    special,
    strided,
    views,
    windows,
)
from polywell.torch.lowering.random import KEYED as KEYED
