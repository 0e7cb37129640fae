"""The sums of products of bytes, as LLVM instructions for each kind of processor. All give the same integers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import binding

from face_rw.jit.compiler import processor_features
from face_rw.jit.simd import BYTE, SHORT, call, constant, pick, spread, vector

#: The bytes that a processor multiplies and adds at a time.
WORD = 4


class Method(NamedTuple):
    """How a processor multiplies.

    ``add_products(builder, total, words, weights)`` returns ``total``, ``width`` 32-bit sums, plus the products of some
    32-bit words of activations with as many vectors that hold four weights for each sum.
    """

    name: str
    width: int
    places: int  # that a tile computes at once, to share each load of weights
    min_places: int  # for which a tile is quicker than one place at a time
    add_products: Callable[[Any, Any, Sequence[Any], Sequence[Any]], Any]
    zero: int = 0  # what it takes off each activation, having only signed products


def _vnni(builder: Any, total: Any, words: Sequence[Any], weights: Sequence[Any]) -> Any:
    width = total.type.count
    for word, weight in zip(words, weights):
        name = f'llvm.x86.avx512.vpdpbusd.{32 * width}'
        total = call(
            builder, name, total.type, total, spread(builder, word, width), builder.bitcast(weight, total.type)
        )
    return total


def _pairs(byte_pairs: str, short_pairs: str, builder: Any, total: Any, words: Any, weights: Any) -> Any:
    width = total.type.count
    shorts = vector(SHORT, 2 * width)
    sums = [
        call(builder, byte_pairs, shorts, _bytes(builder, word, width), weight) for word, weight in zip(words, weights)
    ]
    return builder.add(total, call(builder, short_pairs, total.type, reduce(builder.add, sums), constant(shorts, 1)))


def _bytes(builder: Any, word: Any, repeats: int) -> Any:
    return builder.bitcast(spread(builder, word, repeats), vector(BYTE, WORD * repeats))


def _dot_product(builder: Any, total: Any, words: Sequence[Any], weights: Sequence[Any]) -> Any:
    # LLVM may not know that this processor can, and llvmlite's own `add` refuses the attribute that tells it.
    features = ','.join(f'+{feature}' for feature in sorted(processor_features()))
    set.add(builder.function.attributes, f'"target-features"="{features}"')
    for word, weight in zip(words, weights):
        total = call(builder, 'llvm.aarch64.neon.sdot.v4i32.v16i8', total.type, total, weight, _bytes(builder, word, 4))
    return total


def _byte_sums(builder: Any, words: Sequence[Any], weights: Sequence[Any]) -> Any:
    """Return for each byte of a vector of weights its signed products, summed over the words in 16 bits."""
    shorts = vector(SHORT, weights[0].type.count)
    products = [
        builder.mul(builder.sext(_bytes(builder, word, shorts.count // WORD), shorts), builder.sext(weight, shorts))
        for word, weight in zip(words, weights)
    ]
    return reduce(builder.add, products)


def _neon(builder: Any, total: Any, words: Sequence[Any], weights: Sequence[Any]) -> Any:
    sums = _byte_sums(builder, words, weights)
    low, high = pick(builder, sums, range(8)), pick(builder, sums, range(8, 16))
    pairs = call(builder, 'llvm.aarch64.neon.addp.v8i16', low.type, low, high)
    return builder.add(total, call(builder, 'llvm.aarch64.neon.saddlp.v4i32.v8i16', total.type, pairs))


def _plain(builder: Any, total: Any, words: Sequence[Any], weights: Sequence[Any]) -> Any:
    sums = _byte_sums(builder, words, weights)
    for k in range(WORD):
        total = builder.add(total, builder.sext(pick(builder, sums, range(k, sums.type.count, WORD)), total.type))
    return total


def _best() -> Method:
    has = processor_features()
    if 'avx512vnni' in has:
        return Method('AVX-512 VNNI', 16, 9, 2, _vnni)
    if 'avxvnni' in has and binding.llvm_version_info[0] >= 12:
        return Method('AVX-VNNI', 8, 6, 2, _vnni)
    if 'avx2' in has:
        return Method('AVX2', 8, 9, 5, partial(_pairs, 'llvm.x86.avx2.pmadd.ub.sw', 'llvm.x86.avx2.pmadd.wd'))
    if 'ssse3' in has:
        return Method('SSSE3', 4, 3, 2, partial(_pairs, 'llvm.x86.ssse3.pmadd.ub.sw.128', 'llvm.x86.sse2.pmadd.wd'))
    if binding.get_process_triple().startswith(('aarch64', 'arm64')):
        if 'dotprod' in has:
            return Method('NEON dot product', 4, 3, 2, _dot_product, 128)
        return Method('NEON', 4, 1, 1, _neon, 128)
    return Method('plain', 4, 3, 3, _plain, 128)


METHOD = _best()
