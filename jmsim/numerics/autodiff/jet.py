"""Exact first and second derivatives by forward propagation.

A formula written with arithmetic and NumPy's functions gives values when fed arrays, and values
with derivatives when fed jets. Derivatives that are zero are not stored, and each one keeps the
smallest shape that broadcasts, so a jet costs about what hand-written derivatives would.

A formula may use + - * / and **; NumPy's exp, expm1, log, log1p, sqrt, tanh, sin, cos, logaddexp and maximum; and
`log_gamma` from this module. `apply` takes any other function, given its first two derivatives.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from jmsim.numerics.arrays import Array

Quantity: TypeAlias = Any  # a float, an array or a Jet
Derivatives = tuple[Array, Array, Array]  # a value, with its first and second derivatives

Gradient = dict[int, Any]
Hessian = dict[tuple[int, int], Any]
Product = tuple[Any, Gradient, Gradient | None]

K = TypeVar("K", bound=Hashable)

ONE = 1.0  # recognised by identity, to skip a multiplication


def times(a: Quantity, b: Quantity) -> Quantity:
    return b if a is ONE else a if b is ONE else a * b


def accumulate(into: dict[K, Any], key: K, term: Quantity) -> None:
    # Never in place: entries are shared between jets.
    into[key] = into[key] + term if key in into else term


class Jet:
    """A value with its gradient and the upper triangle of its Hessian, by numbered variable.

    The Hessian is `entries` plus `products`, each (w, a, b) standing for w (a b' + b a'), or for w a a'
    when b is None. Products stay unexpanded until needed, since scaling one is a single multiplication.

    A jet that is not of `second_order` has no Hessian, and nor has anything computed from it.
    """

    __slots__ = ("entries", "grad", "products", "second_order", "value")

    def __init__(
        self, value: Any, grad: Gradient, entries: Hessian, products: Sequence[Product] = (), second_order: bool = True
    ) -> None:
        self.value, self.grad, self.entries, self.products = value, grad, entries, products
        self.second_order = second_order

    @property
    def hess(self) -> Hessian:
        if not self.second_order:
            return {}
        if self.products:
            self.entries = dict(self.entries)
            for weight, left, right in self.products:
                for i, slope, partners in pairings(left, right):
                    row = times(weight, slope)
                    for j, other in partners:
                        accumulate(self.entries, (min(i, j), max(i, j)), times(row, other))
            self.products = ()
        return self.entries

    @classmethod
    def variable(cls, value: Array, number: int, second_order: bool = True) -> "Jet":
        return cls(value, {number: ONE}, {}, (), second_order)

    def map(self, linear: Callable[[Any], Any]) -> "Jet":
        """Apply a linear operation, such as a sum or a selection."""
        grad = {i: linear(g) for i, g in self.grad.items()}
        return Jet(linear(self.value), grad, {ij: linear(h) for ij, h in self.hess.items()}, (), self.second_order)

    def gradient(self, size: int, count: int) -> Array:
        """(variable, count), for `size` variables."""
        gradient = np.zeros((size, count))
        for i, slope in self.grad.items():
            gradient[i] = slope
        return gradient

    def dense(self, size: int, count: int) -> tuple[Array, Array]:
        """The gradient and the Hessian (variable, variable, count)."""
        gradient, hessian = self.gradient(size, count), np.zeros((size, size, count))
        for (i, j), entry in self.hess.items():
            hessian[i, j] = hessian[j, i] = entry
        return gradient, hessian

    def chain(self, value: Array, first: Array, second: Array) -> "Jet":
        """f(self), given f and its derivatives at this value."""
        scaled = self._scaled(value, first)
        if self.second_order:
            scaled.products = (*scaled.products, (second, self.grad, None))
        return scaled

    def substitute(self, inner: Mapping[int, "Jet"]) -> "Jet":
        """The chain rule, where some of this jet's variables are themselves jets."""
        slopes = {i: inner[i].grad if i in inner else {i: ONE} for i in self.grad}
        grad: dict[int, Any] = {}
        hess: dict[tuple[int, int], Any] = {}
        second_order = self.second_order and all(jet.second_order for jet in inner.values())
        outer = self.hess if second_order else {}
        for i, g in self.grad.items():
            row: dict[int, Any] = {}
            last = min(slopes[i], default=0)
            for j in self.grad:
                if (h := outer.get((min(i, j), max(i, j)))) is not None:
                    for b, slope in slopes[j].items():
                        if b >= last:
                            accumulate(row, b, times(h, slope))
            for a, slope in slopes[i].items():
                accumulate(grad, a, times(g, slope))
                for b, h in row.items():
                    if a <= b:
                        accumulate(hess, (a, b), times(h, slope))
            for ab, h in inner[i].hess.items() if i in inner else ():
                accumulate(hess, ab, times(g, h))
        return Jet(self.value, grad, hess, (), second_order)

    def _scaled(self, value: Any, factor: Any) -> "Jet":
        """The derivatives times `factor`, with a new value."""
        grad = {i: times(factor, g) for i, g in self.grad.items()}
        entries = {ij: times(factor, h) for ij, h in self.entries.items()}
        return Jet(value, grad, entries, [(times(factor, w), a, b) for w, a, b in self.products], self.second_order)

    def _joined(self, value: Any, other: "Jet") -> "Jet":
        """The sum of the derivatives, with a new value."""
        grad, entries = dict(self.grad), dict(self.entries)
        for i, g in other.grad.items():
            accumulate(grad, i, g)
        for ij, h in other.entries.items():
            accumulate(entries, ij, h)
        return Jet(value, grad, entries, (*self.products, *other.products), self.second_order and other.second_order)

    def __add__(self, other: Quantity) -> "Jet":
        return self._joined(self.value + value_of(other), as_jet(other))

    def __sub__(self, other: Quantity) -> "Jet":
        return self._joined(self.value - value_of(other), as_jet(other)._scaled(None, -1.0))

    def __mul__(self, other: Quantity) -> "Jet":
        if not isinstance(other, Jet):
            return self._scaled(times(self.value, other), other)
        value = self.value * other.value
        product = self._scaled(value, other.value)._joined(value, other._scaled(value, self.value))
        if product.second_order:
            product.products = (*product.products, (ONE, self.grad, other.grad))
        return product

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __rsub__(self, other: Quantity) -> "Jet":
        return self._scaled(other - self.value, -1.0)

    def __truediv__(self, other: Quantity) -> "Jet":
        return self * (other**-1.0 if isinstance(other, Jet) else 1 / other)

    def __rtruediv__(self, other: Quantity) -> "Jet":
        return self**-1.0 * other

    def __pow__(self, power: Quantity) -> "Jet":
        x = self.value
        if (zero := np.equal(x, 0)).any() and (
            isinstance(power, Jet) or np.any((power > 0) & (power < 2) & (power != 1))
        ):
            return (self + zero) ** power * ~zero  # (t / c)^b at t = 0 is zero whatever b and c are
        if isinstance(power, Jet):
            return np.exp(power * np.log(self))
        second = np.where(power == 1, 0, power * (power - 1) * x ** (power - 2.0))
        return self.chain(x**power, power * x ** (power - 1.0), second)

    def __rpow__(self, base: Quantity) -> "Jet":
        # Zero to a positive power is flat in the power: t^a at t = 0.
        value, rate = base**self.value, np.log(np.where(base == 0, 1.0, base))
        return self.chain(value, value * rate, value * rate**2)

    __radd__, __rmul__ = __add__, __mul__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Quantity) -> "Jet":
        if ufunc in _UNARY:
            return self.chain(*_UNARY[ufunc](self.value))
        if ufunc in (np.negative, np.sqrt):
            return -self if ufunc is np.negative else self**0.5
        if ufunc in (np.logaddexp, np.maximum):
            return log_add(*inputs) if ufunc is np.logaddexp else larger(*inputs)
        if ufunc not in _BINARY:
            raise TypeError(f"a jet has no derivative for {ufunc.__name__}; {__name__} lists the functions that it has")
        left, right = inputs
        name = _BINARY[ufunc]
        return getattr(self, f"__{name}__")(right) if left is self else getattr(self, f"__r{name}__")(left)


def pairings(left: Gradient, right: Gradient | None) -> Iterator[tuple[int, Any, list[tuple[int, Any]]]]:
    """A product's upper triangle: each variable of `left`, its slope, and the slopes that it meets."""
    items = list(left.items())
    for position, (i, slope) in enumerate(items):
        yield (i, slope, items[position:] if right is None else [(j, 2 * g if i == j else g) for j, g in right.items()])


def value_of(x: Quantity) -> Array:
    return x.value if isinstance(x, Jet) else x


def as_jet(x: Quantity) -> Jet:
    return x if isinstance(x, Jet) else Jet(x, {}, {})


def apply(function: Callable[[Array], Derivatives], x: Quantity) -> Quantity:
    """A scalar function given with its derivatives, of an array or a jet."""
    return x.chain(*function(x.value)) if isinstance(x, Jet) else function(x)[0]


def transform(linear: Callable[[Any], Any], x: Quantity) -> Quantity:
    """A linear operation on an array or a jet."""
    return x.map(linear) if isinstance(x, Jet) else linear(x)


def softplus(x: Array) -> Derivatives:
    """log(1 + e^x), accurate in both tails."""
    huge = not np.max(x, initial=0) < 700
    chance = np.exp(np.minimum(x, 700) if huge else x)
    value, complement = np.log1p(chance), 1 / (1 + chance)
    chance *= complement
    complement *= chance
    return np.maximum(value, x) if huge else value, chance, complement


def log_gamma(x: Quantity) -> Quantity:
    """log Gamma(x), for the densities of families."""
    from scipy.special import digamma, gammaln, polygamma  # slow to import, and Gaussian studies never need it

    return x.chain(gammaln(x.value), digamma(x.value), polygamma(1, x.value)) if isinstance(x, Jet) else gammaln(x)


def log_add(a: Quantity, b: Quantity) -> Quantity:
    """log(e^a + e^b), several times as fast as NumPy's own."""
    gap = a - b
    if isinstance(gap, Jet):
        return gap.chain(*softplus(gap.value)) + b
    return np.maximum(a, b) + np.log1p(np.exp(-np.abs(gap)))


def larger(a: Quantity, b: Quantity) -> Quantity:
    """The maximum, with the derivatives of whichever is the larger."""
    value = np.maximum(value_of(a), value_of(b))
    if not isinstance(a, Jet) and not isinstance(b, Jet):
        return value
    first = np.greater(value_of(a), value_of(b)).astype(float)
    return as_jet(a)._scaled(value, first)._joined(value, as_jet(b)._scaled(value, 1 - first))


def _exp(x: Array) -> Derivatives:
    value = np.exp(x)
    return value, value, value


def _log(x: Array) -> Derivatives:
    slope = 1 / x
    return np.log(x), slope, -slope * slope


def _tanh(x: Array) -> Derivatives:
    value = np.tanh(x)
    return value, 1 - value**2, -2 * value * (1 - value**2)


_UNARY: dict[np.ufunc, Callable[[Array], Any]] = {
    np.exp: _exp,
    np.log: _log,
    np.tanh: _tanh,
    np.expm1: lambda x: (np.expm1(x), *_exp(x)[1:]),
    np.log1p: lambda x: (np.log1p(x), *_log(1 + x)[1:]),
    np.sin: lambda x: (np.sin(x), np.cos(x), -np.sin(x)),
    np.cos: lambda x: (np.cos(x), -np.sin(x), -np.cos(x)),
}
_BINARY: dict[np.ufunc, str] = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.true_divide: "truediv",
    np.power: "pow",
}
