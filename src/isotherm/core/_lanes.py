"""The innermost loop of a sparse product, with its sums held in vector registers.

numba keeps the sums of a loop over columns in memory, which is several times slower.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_FLAGS = ("contract", "nsz")


def _add_lanes(
    typing: Any, lanes: Any, entries: Any, dense: Any, scale: Any, out: Any, rows: Any, k: Any
) -> Any:
    """Add a product to a constant number of columns of `out`. All arrays are contiguous.

    With `entries` as (starts, stops, columns, values), it does this::

        for i in range(*rows):
            for e in range(starts[i], stops[i]):
                out[i, k : k + lanes] += scale * values[e] * dense[columns[e], k : k + lanes]
    """
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    count, align = lanes.literal_value, dense.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrix, source, factor, target, limits, first = arguments[1:]
        handles = (*cgutils.unpack_tuple(builder, matrix), source, target)
        starts, stops, columns, values, source, target = (
            context.make_array(kind)(context, builder, handle)
            for kind, handle in zip((*entries, dense, out), handles, strict=True)
        )
        vector, width = ir.VectorType(factor.type, count), builder.extract_value(source.shape, 1)

        def entry(array: Any, position: Any) -> Any:
            return builder.load(builder.gep(array.data, [position]))

        def lanes_of(array: Any, line: Any) -> Any:
            offset = builder.add(builder.mul(line, width), first)
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        def add_multiple(place: Any, number: Any, terms: Any) -> None:
            one = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
            every = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), count)(None))
            product = builder.fmul(every, builder.load(terms, align=align), flags=_FLAGS)
            total = builder.fadd(builder.load(place, align=align), product, flags=_FLAGS)
            builder.store(total, place, align=align)

        top, bottom = cgutils.unpack_tuple(builder, limits)
        with cgutils.for_range(builder, bottom, top) as row:
            sums = cgutils.alloca_once_value(builder, vector(None))
            with cgutils.for_range(builder, entry(stops, row.index), entry(starts, row.index)) as e:
                line = builder.zext(entry(columns, e.index), width.type)
                add_multiple(sums, entry(values, e.index), lanes_of(source, line))
            add_multiple(lanes_of(target, row.index), factor, sums)

    span = types.UniTuple(types.intp, 2)
    return types.void(lanes, entries, dense, dense.dtype, out, span, types.intp), generate


add_lanes: Any = intrinsic(prefer_literal=True)(_add_lanes)
