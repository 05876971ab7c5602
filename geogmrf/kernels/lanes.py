"""A SIMD register as a Numba value.

Sparse products keep one running sum for each right-hand side. Numba does not vectorise such short
loops by itself, so kernels load, add and store whole runs of a batch.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

WIDTHS = (16, 8, 4, 1)

# Numba's annotations describe the arguments that build an intrinsic, not those that call it.
intrinsic: Any = extending.intrinsic


def lanes_for(batch: int, exact: bool = False) -> tuple[int, ...]:
    """A tuple as long as the widest run that fits (or divides) a batch. Numba compiles its length in."""
    return (0,) * next(width for width in WIDTHS if (batch % width == 0 if exact else width <= batch))


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@intrinsic
def zeros(_: Any, array: Any, lanes: Any) -> Any:
    result = Lanes(array.dtype, len(lanes))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(result), None)

    return result(array, lanes), build


@intrinsic
def add_product(_: Any, total: Any, factor: Any, array: Any, offset: Any) -> Any:
    """``total + factor * array.flat[offset : offset + width]``, for a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        pointer = _pointer(context, builder, array, arguments[2], arguments[3], vector)
        single = builder.insert_element(ir.Constant(vector, None), arguments[1], ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)
        spread = builder.shuffle_vector(single, single, everywhere)
        product = builder.fmul(spread, builder.load(pointer, align=1), flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, array.dtype, array, types.int64), build


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _pointer(context, builder, array, arguments[0], arguments[1], arguments[2].type)
        builder.store(arguments[2], pointer, align=1)

    return types.none(array, types.int64, values), build
