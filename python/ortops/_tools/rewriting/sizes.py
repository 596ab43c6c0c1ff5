"""Sizes that are known only as symbols, with enough algebra to prove that two are equal."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

# Longer expressions get a symbol of their own, so that the work for a node has a bound.
_MOST_TERMS = 16


@dataclass(frozen=True)
class Product:
    factor: int
    symbols: tuple[int, ...]  # Sorted, and never empty.


type Size = int | Product


def _parts(size: Size) -> tuple[int, tuple[int, ...]]:
    return (size.factor, size.symbols) if isinstance(size, Product) else (size, ())


def _joined(factor: int, symbols: Iterable[int]) -> Size:
    ordered = tuple(sorted(symbols))
    return Product(factor, ordered) if factor and ordered else factor


def product(sizes: Iterable[Size]) -> Size:
    parts = [_parts(size) for size in sizes]
    return _joined(math.prod(own for own, _ in parts), (s for _, own in parts for s in own))


def quotient(whole: Size, part: Size) -> Size | None:
    """None unless `part` is known to divide `whole`."""
    (factor, symbols), (divisor, others) = _parts(whole), _parts(part)
    if divisor == 0 or factor % divisor or not Counter(others) <= Counter(symbols):
        return None
    return _joined(factor // divisor, (Counter(symbols) - Counter(others)).elements())


def can_be_one(size: Size) -> bool:
    return _parts(size)[0] == 1


class Symbols:
    """Gives one symbol to all that is computed in the same way."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Product] = {}
        self._terms: dict[Size, list[Size]] = {}

    def of(self, *origin: Hashable) -> Product:
        return self._known.setdefault(origin, Product(1, (len(self._known),)))

    def times(self, a: Size, b: Size) -> Size:
        factor, symbols = _parts(result := product([a, b]))
        return result if abs(factor) < 2**63 and len(symbols) <= _MOST_TERMS else self.of("*", a, b)

    def sum(self, sizes: Iterable[Size]) -> Size:
        factors = Counter[tuple[int, ...]]()
        for size in sizes:
            for factor, symbols in map(_parts, self._terms.get(size, [size])):
                factors[symbols] += factor
        terms = [_joined(factor, own) for own, factor in sorted(factors.items()) if factor] or [0]
        if len(terms) == 1:
            return terms[0]
        total = self.of("+", *terms)
        if len(terms) <= _MOST_TERMS:
            self._terms[total] = terms
        return total
