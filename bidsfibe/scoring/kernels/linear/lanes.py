"""Arithmetic on 32 doubles at once, which compiled code keeps in the processor's vector registers.

Numba vectorises a loop by itself, but stores every partial sum to memory. A sum in lanes stays in
registers. LLVM cuts the lanes to whatever width the processor has.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from bidsfibe.arrays import Floats

WIDTH = 32
_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


def empty(*shape: int) -> Floats:
    """Return an array that starts at a cache line. Loads across two lines take twice as long."""
    size = math.prod(shape)
    memory = np.empty(size + _CACHE_LINE // 8)
    start = -addressof(c_char.from_buffer(memory.data)) % _CACHE_LINE // 8
    return memory[start : start + size].reshape(shape)


def load(values: Floats, start: int) -> Any:
    """Read WIDTH values. Like `store`, `spread` and `total`, it exists in compiled code alone."""


def store(values: Floats, start: int, lanes: Any) -> None:
    """Write WIDTH values."""


def spread(value: float) -> Any:
    """Put one number in every lane."""


def total(lanes: Any) -> Any:
    """Add up the lanes."""


def _is_vector(values: Any) -> bool:
    return values == types.float64[::1]


type_callable(load)(lambda _: lambda values, start: _LANES if _is_vector(values) else None)
type_callable(store)(lambda _: lambda values, at, lanes: types.none if _is_vector(values) else None)
type_callable(spread)(lambda _: lambda value: _LANES)
type_callable(total)(lambda _: lambda lanes: types.float64)
type_callable(abs)(lambda _: lambda lanes: _LANES if lanes == _LANES else None)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _shuffled(builder: Any, vector: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(vector, vector, mask)


def _as_lanes(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return _shuffled(builder, first, [0] * WIDTH)


@lower_builtin(load, types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


@lower_builtin(store, types.Array, types.Integer, _Lanes)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


@lower_builtin(spread, types.float64)
def _spread(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _as_lanes(builder, arguments[0])


@lower_builtin(total, _Lanes)
def _total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    [vector] = arguments
    while half := vector.type.count // 2:
        halves = (_shuffled(builder, vector, [*range(at, at + half)]) for at in (0, half))
        vector = builder.fadd(*halves)
    return builder.extract_element(vector, ir.IntType(32)(0))


@lower_builtin(abs, _Lanes)
def _abs(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    fabs = builder.module.declare_intrinsic(f"llvm.fabs.v{WIDTH}f64", fnty=kind)
    return builder.call(fabs, arguments)


def _define(functions: list[Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Let functions of two numbers take lanes for either or both."""
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return instruction(builder, *(_as_lanes(builder, value) for value in arguments))

    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _LANES if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(function, *pair)(lower)


_define([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b))
_define([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b))
_define([operator.mul, operator.imul], lambda builder, a, b: builder.fmul(a, b))
_define([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_define([max], lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define([min], lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
