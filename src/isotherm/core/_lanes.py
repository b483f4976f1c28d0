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
    typing: Any, lanes: Any, entries: Any, span: Any, dense: Any, scale: Any, out: Any, at: Any
) -> Any:
    """For a constant number of `lanes`, and contiguous arrays of one type, do in place:

    (columns, values), (i, k) = entries, at
    for e in range(*span):
        out[i, k : k + lanes] += scale * values[e] * dense[columns[e], k : k + lanes]
    """  # noqa: D400
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    count = lanes.literal_value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair, limits, source, factor, target, place = arguments[1:]
        (start, stop), (row, first) = (cgutils.unpack_tuple(builder, x) for x in (limits, place))
        arrays = zip(
            (*entries, dense, out),
            (*cgutils.unpack_tuple(builder, pair), source, target),
            strict=True,
        )
        columns, values, source, target = (
            context.make_array(t)(context, builder, x) for t, x in arrays
        )
        vector, width = ir.VectorType(factor.type, count), builder.extract_value(source.shape, 1)
        align = dense.dtype.bitwidth // 8

        def lanes_of(array: Any, line: Any) -> Any:
            offset = builder.add(builder.mul(line, width), first)
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        def plus_multiple(total: Any, number: Any, terms: Any) -> Any:
            one = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
            every = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), count)(None))
            return builder.fadd(total, builder.fmul(every, terms, flags=_FLAGS), flags=_FLAGS)

        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, stop, start) as loop:
            column, weight = (
                builder.load(builder.gep(x.data, [loop.index])) for x in (columns, values)
            )
            terms = builder.load(lanes_of(source, builder.zext(column, width.type)), align=align)
            builder.store(plus_multiple(builder.load(total), weight, terms), total)
        home = lanes_of(target, row)
        result = plus_multiple(builder.load(home, align=align), factor, builder.load(total))
        builder.store(result, home, align=align)

    pair_of_integers = types.UniTuple(types.intp, 2)
    return types.void(
        lanes, entries, pair_of_integers, dense, dense.dtype, out, pair_of_integers
    ), generate


add_lanes: Any = intrinsic(prefer_literal=True)(_add_lanes)
