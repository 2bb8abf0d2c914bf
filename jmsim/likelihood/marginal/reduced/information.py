"""The Hessian of l = l_G + R, where l_G is the Gaussian markers' log-likelihood and R = log E[f(rest | a)] given them.

R depends on theta through the mean m and the covariance S of a. Quadrature gives its derivatives in (m, C), for
S = C C'. Write h and H for its gradient and Hessian in m. Its gradient in S is then (H + h h') / 2 (Price 1958), and
with J the Jacobian of given.py,

    Hessian of l = J' (Hessian of R, less H + h h' between the rows of C) J
                   + Hessian of [l_G + h'm + tr((H + h h') S) / 2].

In the last term h and H are held fixed. It has a closed form. The residuals r and the inputs a are jointly normal, with
a mean M and the covariance V* = Z* D Z*' + diag(sigma^2, 0), where Z* is Z on top of W. Let

    P = diag(V^-1, 0),    A* = (A, I),    e = (V^-1 r, 0) + A*'h,    O = e e' + A*'H A* - P / 2.

With subscripts for derivatives in the parameters p and q, the last term is

    -M_p'P M_q - M_p'P V*_q e - M_q'P V*_p e - tr(O V*_p P V*_q) + e'M_pq + tr((O - P / 2) V*_pq) / 2.

Each method below is that formula for two kinds of parameter. No array grows with the quadrature's nodes, and the
largest sum, for two entries of D, is one matrix product over the subjects.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmsim.likelihood.marginal.reduced.given import GivenMarkers
from jmsim.numerics.arrays import Array
from jmsim.numerics.segments import Segments


def hessian_by_dataset(given: GivenMarkers, score: Array, hessian: Array, datasets: Segments) -> Array:
    """(dataset, parameter, parameter) from each subject's derivatives of R in the theta of the `ReducedModel`."""
    model, n_random, rank = given.model, given.w.shape[1], given.f.shape[2]
    terms = _ClosedForm(given, datasets, score[:, :n_random, None], hessian[:, :n_random, :n_random])
    hessian, first = hessian.copy(), len(given.inputs)
    for column in range(first, first + rank):
        hessian[:, column::rank, column::rank] -= terms.second_moment
    total = terms.sum_of_products(given.jacobian, hessian @ given.jacobian)
    fixed = len(model.parameters)
    total[:, :fixed, :fixed] += terms.between_fixed()
    cross = terms.fixed_and_loadings()
    total[:, :fixed, fixed:] += cross
    total[:, fixed:, :fixed] += cross.mT
    total[:, fixed:, fixed:] += terms.between_loadings()
    for of_dataset, subjects in zip(total, datasets.slices, strict=True):
        for marker in given.markers.within:
            marker.add_hessian(of_dataset, subjects)
    for row, jet in enumerate(given.inputs):  # e'M_pq: an association times its marker's coefficient
        for pair, derivative in jet.hess.items():
            p, q = (model.input_positions[number][0] for number in pair)
            if p is not None and q is not None:
                term = datasets.total(score[:, row] * derivative)
                total[:, p, q] += term
                total[:, q, p] += term * (p != q)
    return total


@dataclass(frozen=True)
class _ClosedForm:
    """In names, `row`, `input` and `effect` say which parts of a matrix it is: those for r, for a, or times Z*."""

    given: GivenMarkers
    datasets: Segments
    h: Array  # (subject, random input, 1)
    curvature: Array  # (subject, random input, random input) H

    @cached_property
    def second_moment(self) -> Array:
        return self.curvature + self.h * self.h.mT

    @cached_property
    def e_row(self) -> Array:
        return self.given.markers.solved + self.given.a.mT @ self.h

    @cached_property
    def e_effect(self) -> Array:
        return self.given.markers.effect_score + self.given.u.mT @ self.h

    @cached_property
    def covariance_factor(self) -> Array:
        """(dataset, effect, effect) L."""
        return self.given.markers.covariance_factor[self.datasets.edges[:-1]]

    @cached_property
    def covariance(self) -> Array:
        """(subject, effect, effect) D."""
        return self.given.markers.covariance_factor @ self.given.markers.covariance_factor.mT

    def sum_of_products(self, left: Array, right: Array) -> Array:
        """(dataset, i, j) the sum over subjects and k, from (subject, k, i) and (subject, k, j)."""
        sums = np.empty((len(self.datasets.groups), left.shape[2], right.shape[2]))
        for total, subjects in zip(sums, self.datasets.slices, strict=True):
            a, b = left[subjects], right[subjects]
            length = a.shape[0] * a.shape[1]
            np.matmul(a.reshape(length, a.shape[2]).T, b.reshape(length, b.shape[2]), out=total)
        return sums

    def total(self, values: Array) -> Array:
        """(subject, ...) to (dataset, ...)."""
        return np.add.reduceat(values, self.datasets.edges[:-1], axis=0)

    def between_fixed(self) -> Array:
        """(dataset, parameter, parameter) for the coefficients, the sigmas and the parameters in W."""
        given, markers, (in_w, dw) = self.given, self.given.markers, self.given.dw
        beta, sigma, size = markers.beta_places, markers.sigma_places, len(given.model.parameters)
        blocks = np.zeros((len(self.datasets.groups), size, size))

        def add(rows: list[int], columns: list[int], block: Array) -> None:
            down, across = np.ix_(rows, columns)
            blocks[:, down, across] += block
            if rows is not columns:
                blocks[:, across, down] += block

        dv = 2 * markers.sigma[..., None] ** 2 * markers.has_sigma  # (subject, row, sigma) the diagonal of V_p
        inverse_x = markers.inverse @ markers.x
        add(beta, beta, -self.sum_of_products(markers.x, inverse_x))
        add(beta, sigma, -self.sum_of_products(inverse_x, dv * self.e_row))
        o_rows = self.e_row * self.e_row.mT + given.a.mT @ self.curvature @ given.a - markers.inverse / 2
        add(sigma, sigma, -self.sum_of_products(dv, o_rows * markers.inverse @ dv))
        diagonal = np.einsum("sii->si", o_rows - markers.inverse / 2)
        blocks[:, sigma, sigma] += self.total((diagonal[:, None] @ dv)[:, 0])

        # For a parameter in W, P V*_p is V^-1 Z D dW', as (subject, parameter, random input, row) of its transpose.
        moved = dw @ (self.covariance @ markers.inverse_z.mT)[:, None]
        add(beta, in_w, -self.sum_of_products(markers.x, np.einsum("spij,si->sjp", moved, self.h[..., 0])))
        o_input_row = self.h * self.e_row.mT + self.curvature @ given.a
        add(sigma, in_w, -self.sum_of_products(dv, np.einsum("spij,sij->sjp", moved, o_input_row)))
        root = dw @ (markers.covariance_factor @ markers.posterior_factor)[:, None]  # Its square is dW Sigma dW'.
        flat = (x.reshape(*x.shape[:2], given.w[0].size).mT for x in (root, self.second_moment[:, None] @ root))
        add(in_w, in_w, self.sum_of_products(*flat))
        return blocks

    def fixed_and_loadings(self) -> Array:
        """(dataset, parameter, loading). With an entry of D each is tr(Y dD) for some Y, and so (Y + Y') L with L."""
        given, markers, (in_w, dw) = self.given, self.given.markers, self.given.dw
        datasets, effects = len(self.datasets.groups), len(given.model.effects)
        y = np.zeros((datasets, len(given.model.parameters), effects, effects))

        def outer(left: Array, right: Array) -> Array:
            """Summed over subjects and k, from (subject, k, parameter, effect) and (subject, k, effect)."""
            flat = left.reshape(*left.shape[:2], left.shape[2] * effects)
            return self.sum_of_products(flat, right).reshape(datasets, left.shape[2], effects, effects)

        y[:, markers.beta_places] -= outer((markers.x.mT @ markers.inverse_z)[:, None], self.e_effect.mT)
        o_input_effect = self.h * self.e_effect.mT + self.curvature @ given.u
        o_row_effect = self.e_row * self.e_effect.mT + given.a.mT @ self.curvature @ given.u - markers.inverse_z / 2
        scaled = 2 * markers.sigma[..., None] ** 2 * markers.inverse_z
        for place, rows in zip(markers.sigma_places, markers.has_sigma.T > 0, strict=True):
            y[:, place] -= self.sum_of_products(scaled[:, rows], o_row_effect[:, rows])
        unexplained = np.eye(effects) - self.covariance @ markers.effect_information
        y[:, in_w] += outer((dw @ unexplained[:, None]).swapaxes(1, 2), o_input_effect)
        j, k = np.transpose(given.model.loadings)
        return ((y + y.mT) @ self.covariance_factor[:, None])[..., j, k]

    def between_loadings(self) -> Array:
        """(dataset, loading, loading) -tr(O dD N dD) + tr((O - N / 2) d2D) / 2, with N = Z'V^-1 Z and O by effect."""
        given, information = self.given, self.given.markers.effect_information
        (subjects, effects, _), factor = information.shape, self.covariance_factor
        o = self.e_effect * self.e_effect.mT + given.u.mT @ self.curvature @ given.u - information / 2
        pairs = self.sum_of_products(o.reshape(subjects, 1, -1), information.reshape(subjects, 1, -1))
        # O[a, b] N[c, d] is the term in dD[b, c] and dD[a, d]. A loading changes a row of D and the matching column.
        in_d = pairs.reshape(-1, *(effects,) * 4).transpose(0, 2, 3, 1, 4)
        in_d = in_d + in_d.swapaxes(1, 2)
        in_d = in_d + in_d.swapaxes(3, 4)
        right = (in_d.reshape(len(factor), -1, effects) @ factor).reshape(len(factor), effects, effects, -1)
        in_l = (factor.mT[:, None] @ right).reshape(len(factor), effects**2, effects**2)
        j, k = np.transpose(given.model.loadings)
        second = self.total(o - information / 2)[:, j[:, None], j] * (k[:, None] == k)
        places = j * effects + k
        return second - in_l[:, places[:, None], places]
