"""The innermost loop of an int8 product, in the instructions that this CPU has for it.

A *word* is four bytes that lie next to each other along the sum. Words are kept in arrays of float32, so that the
vectors of `simd.py` can move them. The left operand's bytes are from 0 to `TOP`, and the right's from -`LARGEST` to
`LARGEST`. Those are seven bits each, because without VNNI four products are added up in 16 bits. A CPU with VNNI
takes the same numbers, so that every CPU computes the same sums.
"""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tercet.model.kernels.cpu.simd import FEATURES, FLOATS, WORDS, instruction

TOP = 127
LARGEST = 63
ROWS = 8  # of the left operand, in a tile
PANEL = 32  # columns of the right operand. It is stored panel by panel, each as [depth, PANEL] words

BYTE, SHORT, WORD = (ir.IntType(bits) for bits in (8, 16, 32))


@dataclass(frozen=True)
class _Unit:
    """A CPU's integer vectors."""

    lanes: int  # words in a register
    rows: int  # whose sums are kept in registers at once
    across: int  # the registers for each of those rows
    vnni: bool = False
    multiply_bytes: str = ""  # LLVM's names for pmaddubsw and pmaddwd
    multiply_shorts: str = ""

    def vector(self, element: ir.IntType) -> ir.VectorType:
        return ir.VectorType(element, self.lanes * 32 // element.width)

    def add_products(self, builder: Any, sums: Any, pairs: list[tuple[Any, Any]]) -> Any:
        """Add to each lane the products of the bytes in two pairs of words."""
        words, shorts, bytes_ = map(self.vector, (WORD, SHORT, BYTE))
        if self.vnni:
            for left, right in pairs:
                sums = _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * self.lanes}", words, sums, left, right)
            return sums
        if self.multiply_bytes:
            one, other = (
                _call(builder, self.multiply_bytes, shorts, *(builder.bitcast(side, bytes_) for side in pair))
                for pair in pairs
            )
            return builder.add(sums, _call(builder, self.multiply_shorts, words, builder.add(one, other), shorts(1)))
        for pair in pairs:  # any other CPU gets the same sums, slowly
            for shift in (0, 8, 16, 24):
                left, right = (builder.ashr(builder.shl(side, words(shift)), words(24)) for side in pair)
                sums = builder.add(sums, builder.mul(left, right))
        return sums


def _unit() -> _Unit:
    """For the CPU that Numba compiles for."""
    if "+avx512vnni" in FEATURES:
        return _Unit(16, 8, 2, vnni=True)
    if "+avx512bw" in FEATURES:
        return _Unit(16, 8, 2, False, "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
    if "+avxvnni" in FEATURES:
        return _Unit(8, 4, 2, vnni=True)
    if "+avx2" in FEATURES:
        return _Unit(8, 8, 1, False, "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
    return _Unit(4, 4, 2)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _multiply(builder: Any, out: Any, rows: int, left_word: Any, panel: Any, depth: Any) -> None:
    """out[rows, PANEL] = left[rows, depth] @ panel[depth, PANEL], as floats. `left_word(row, step)` reads `left`."""
    unit = _unit()
    words = unit.vector(WORD)
    floats = ir.VectorType(ir.FloatType(), unit.lanes)
    index = depth.type

    def pointer(array: Any, at: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(array, [at]), kind.as_pointer())

    def spread(word: Any) -> Any:
        one = builder.insert_element(words(ir.Undefined), word, WORD(0))
        return builder.shuffle_vector(one, one, words(0))

    # The registers hold the sums of only so many rows and columns at once.
    for first_row in range(0, rows, unit.rows):
        for first_column in range(0, PANEL, unit.across * unit.lanes):
            own_rows = range(first_row, min(rows, first_row + unit.rows))
            columns = range(first_column, first_column + unit.across * unit.lanes, unit.lanes)
            sums = {(row, c): cgutils.alloca_once_value(builder, words(0)) for row in own_rows for c in columns}
            with cgutils.for_range_slice(builder, index(0), depth, index(2)) as (step, _):
                steps = (step, builder.add(step, index(1)))
                starts = [builder.gep(panel, [builder.mul(own, index(PANEL))]) for own in steps]
                right = {c: [builder.load(pointer(at, index(c), words), align=4) for at in starts] for c in columns}
                for row in own_rows:
                    left = [spread(left_word(row, own)) for own in steps]
                    for c in columns:
                        pairs = list(zip(left, right[c], strict=True))
                        builder.store(unit.add_products(builder, builder.load(sums[row, c]), pairs), sums[row, c])
            for (row, c), total in sums.items():
                as_floats = builder.sitofp(builder.load(total), floats)
                builder.store(as_floats, pointer(out, index(row * PANEL + c), floats), align=4)


def _tile(builder: Any, out: Any, left: Any, down: Any, along: Any, panel: Any, depth: Any) -> None:
    def left_word(row: int, step: Any) -> Any:
        place = builder.add(builder.mul(down, down.type(row)), builder.mul(along, step))
        return builder.load(builder.bitcast(builder.gep(left, [place]), WORD.as_pointer()))

    _multiply(builder, out, ROWS, left_word, panel, depth)


@instruction(types.none)
def tile(builder: Any, out: Any, left: Any, at: Any, down: Any, along: Any, right: Any, start: Any, depth: Any) -> None:
    """out[ROWS, PANEL]: the rows of `left` from `at`, with the strides `down` and `along`, times a panel of `right`."""
    arguments = out, builder.gep(left, [at]), down, along, builder.gep(right, [start]), depth
    # A function of its own, since it needs every register and its caller would keep some.
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, "tercet_int8_tile")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        body = ir.IRBuilder(function.append_basic_block())
        _tile(body, *function.args)
        body.ret_void()
    builder.call(function, arguments)


@instruction(types.none)
def column_sums(builder: Any, out: Any, at: Any, right: Any, start: Any, depth: Any) -> None:
    """out[at:at + PANEL]: the sum of the bytes in each of a panel's columns."""
    _multiply(
        builder, builder.gep(out, [at]), 1, lambda row, step: WORD(0x01010101), builder.gep(right, [start]), depth
    )


@instruction()
def as_byte(builder: Any, x: Any) -> Any:
    """Round to a whole number, which is then the lowest byte of the lane's bits."""
    return builder.fadd(x, FLOATS(1.5 * 2**23), flags=["contract"])


@instruction()
def as_words(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The words whose bytes are the lowest bytes of four vectors."""
    words = WORDS(0)
    for place, vector in enumerate((a, b, c, d)):
        byte = builder.and_(builder.bitcast(vector, WORDS), WORDS(0xFF))
        words = builder.or_(words, builder.shl(byte, WORDS(8 * place)))
    return builder.bitcast(words, FLOATS)
