"""Eight numbers in one vector register, for numba, which will not vectorise so short a loop.

LLVM lowers each operation to what the processor has. A mask is a byte, with a bit for each lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
ALL = 0xFF

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
# An intrinsic takes its arguments' types, and returns its signature and what emits its code.
type _Typed = tuple[Any, Callable[..., Any]]


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
_ARRAY = types.float64[:, ::1]
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, array: Any, row: Any) -> Any:
    start = context.make_array(_ARRAY)(context, builder, array).data
    cell = builder.gep(start, [builder.mul(row, row.type(LANES))])
    return builder.bitcast(cell, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any) -> _Typed:
    """A row of an array that has LANES columns."""
    return _LANES(_ARRAY, types.intp), lambda context, builder, _, values: builder.load(
        _address(context, builder, *values), typ=_VECTOR, align=8
    )


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> _Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, *values[:2]), align=8)

    return types.none(_ARRAY, types.intp, _LANES), emit


@intrinsic
def spread(_: Any, number: Any) -> _Typed:
    """The same number in every lane."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _LANES(types.float64), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> _Typed:
    return _LANES(types.uint8, _LANES, _LANES), lambda _, builder, __, values: builder.select(
        builder.bitcast(values[0], _BITS), *values[1:]
    )


@intrinsic
def at_least(_: Any, lanes: Any, bounds: Any) -> _Typed:
    """A mask, in which NaN is never set."""
    return types.uint8(_LANES, _LANES), lambda _, builder, __, values: builder.bitcast(
        builder.fcmp_ordered(">=", *values), cgutils.int8_t
    )


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> _Typed:
        return _LANES(_LANES, _LANES), lambda _, builder, __, values: getattr(builder, instruction)(
            *values
        )

    overload(operation)(
        lambda left, right: (lambda left, right: apply(left, right)) if left == _LANES else None
    )


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
