"""The score and Hessian of the marginal log-likelihood, from the conditional one's derivatives at quadrature nodes.

A subject's log-likelihood is l = log of the integral of exp(h(u)) du, where h(u) = log f(data | a) - u'u / 2 and the
inputs are a = beta + L u. Here L has a row for each input: its effect's row of the covariance factor, or zeros. Louis's
identities (likelihood/louis.py) give the score and Hessian of l as E[s] and E[H] + Var[s], where s and H are the
gradient and Hessian of h in theta.

They hold for any way of writing the integral, but not all ways are equally accurate. If the nodes u stood still while
theta moved, a well measured subject's E[H] and Var[s] would both be huge and would nearly cancel, which magnifies the
quadrature's error. So the nodes move as the posterior does. When a change in theta would shift the inputs by d, the
variable of integration is changed from u to u - K d, with

    K = (I + L'AL)^-1 L'A,    A = -E[G],

where g and G are the gradient and Hessian of log f in the inputs. The change of variables is exact for any K. So -G at
the mode will do for A when only scores are wanted, and K is set to zero where there is no mode to follow. With this K
the nodes follow the posterior's mode, so s hardly varies between them and nothing cancels. The inputs then shift by
only (I - LK) d, and h has the gradient and Hessian in d

    g* = (I - LK)' g + K'u,    G* = (I - LK)' G (I - LK) - K'K.

Entry p of the Jacobian (jacobian.py) shifts the input i(p) by m_p, which is 1 or some u_k. Write K[p, q] for the move
of p's multiplier when q's input shifts: it is K[k, i(q)] if m_p = u_k, and zero if m_p = 1. Then

    s_p   = m_p g*[i(p)] - K[p, p]
    H_pq  = m_p m_q G*[i(p), i(q)] - m_q g[i(p)] K[p, q] - m_p g[i(q)] K[q, p] - K[p, q] K[q, p].

K[p, p] and the last term come from the log determinant of the change of variables. The two terms in g arise because L
and u change together in L u.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from jmsim.likelihood.louis import expected_scores, missing_information
from jmsim.likelihood.marginal.conditional import ConditionalDerivatives
from jmsim.likelihood.marginal.jacobian import ParameterJacobian
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.matrices import act, diagonal, invert, product, transpose
from jmsim.numerics.segments import Segments


@dataclass(frozen=True)
class NodeShift:
    """How each subject's nodes move when their inputs shift."""

    k: Array  # (effect, input, subject) K
    # (input, input with an effect, subject) those columns of (I - LK)'. Its other columns are the identity's.
    remaining: Array

    @classmethod
    def of(cls, jacobian: ParameterJacobian, curvature: Array, covariance_factor: Array) -> Self:
        """`curvature` is the rows of A for the inputs that hold an effect, as (row, input, subject)."""
        loadings = covariance_factor[jacobian.effects]
        loaded = product(transpose(loadings), curvature)  # L'A
        precision = product(loaded[:, : len(loadings)], loadings)
        diagonal(precision)[:] += 1
        inverse, pivots = invert(precision)
        # Where the log posterior is far from concave there is no mode to follow, and the nodes stand still.
        k = np.where((pivots > 0.1).all(axis=0) & jacobian.moves_nodes[:, None], product(inverse, loaded), 0.0)
        remaining = -transpose(product(loadings, k))
        diagonal(remaining[: len(loadings)])[:] += 1
        return cls(k, remaining)

    @property
    def by_multiplier(self) -> Array:
        """(1 + effect, input, subject) K under a row of zeros, since the multiplier 1 does not move."""
        return np.concatenate([np.zeros((1, *self.k.shape[1:])), self.k])

    def follow(self, gradient: Array) -> None:
        """Replace a gradient (input, node, subject) with (I - LK)' times it: its derivative as the nodes move too."""
        n_random = self.remaining.shape[1]  # inputs that hold an effect, which come first
        moved = act(self.remaining[:, :, None], gradient[:n_random])
        gradient[:n_random] = moved[:n_random]
        gradient[n_random:] += moved[n_random:]


@dataclass(frozen=True)
class PosteriorAverage:
    """What the derivative of a posterior mean needs: that of E[x] is E[dx] + Cov[x, s], with dx along the `shift`."""

    nodes: Array  # (effect, node, subject)
    weights: Array  # (node, subject)
    centred_scores: Array  # (entry, node, subject) s - E[s]
    shift: NodeShift
    # (subject, entry, parameter) for a reduced model, the derivatives of its parameters in the whole model's
    chain: Array | None = None


def subject_scores(conditional: ConditionalDerivatives, nodes: Array, weights: Array, shift: NodeShift) -> Array:
    """Each subject's score E[s] (entry, subject). It needs no Hessian at the nodes."""
    jacobian, scores = conditional.jacobian, _node_scores(conditional, nodes, shift)
    return expected_scores(scores, weights) - shift.by_multiplier[jacobian.multiplier, jacobian.input]


def score_and_hessian(
    conditional: ConditionalDerivatives, nodes: Array, weights: Array, covariance_factor: Array, datasets: Segments
) -> tuple[Array, Array, PosteriorAverage]:
    """Each data set's sum of E[s] (entry, dataset), and of E[H] + Var[s] (entry, entry, dataset).

    `nodes` are u (effect, node, subject), with their posterior `weights` (node, subject). `covariance_factor` is L
    (effect, effect, subject). `conditional` is overwritten with g* and G*.
    """
    jacobian = conditional.jacobian
    moments, moment_of_pair = _weighted_products(nodes, weights)
    gradient = conditional.gradient[: len(jacobian.effects)]
    # E[g_i m] (input with an effect, multiplier, subject), before g becomes g*
    gradient_moments = np.einsum("ins,mns->ims", gradient, moments[: len(nodes) + 1])
    curvature = -np.einsum("ijns,ns->ijs", conditional.hessian_with_effects, weights)  # A
    shift = NodeShift.of(jacobian, curvature, covariance_factor)

    scores = _node_scores(conditional, nodes, shift)
    mean = expected_scores(scores, weights)
    scores -= mean[:, None]
    score = datasets.total(mean) - datasets.total(shift.by_multiplier)[jacobian.multiplier, jacobian.input]

    hessian = missing_information(scores, weights, datasets)
    hessian += _expected_hessian(conditional, shift, curvature, moments, moment_of_pair, datasets)
    hessian -= _change_of_variables(jacobian, shift, gradient_moments, datasets)
    return score, hessian, PosteriorAverage(nodes, weights, scores, shift)


def _node_scores(conditional: ConditionalDerivatives, nodes: Array, shift: NodeShift) -> Array:
    """m_p g*[i(p)] (entry, node, subject). It leaves g* in g's place."""
    gradient = conditional.gradient
    shift.follow(gradient)
    gradient += act(transpose(shift.k)[:, :, None], nodes)
    return conditional.jacobian.by_entry(gradient, nodes)


def _weighted_products(nodes: Array, weights: Array) -> tuple[Array, Index]:
    """The weights times each product of two of (1, u), as (pair, node, subject); and the row that holds each pair."""
    pairs = list(combinations_with_replacement(range(len(nodes) + 1), 2))
    moments, row_of_pair = np.empty((len(pairs), *weights.shape)), np.empty((len(nodes) + 1,) * 2, np.intp)
    moments[0] = weights
    for row, (m, n) in enumerate(pairs):
        row_of_pair[m, n] = row_of_pair[n, m] = row
        if n:
            np.multiply(moments[m], nodes[n - 1], out=moments[row])
    return moments, row_of_pair


def _expected_hessian(
    conditional: ConditionalDerivatives,
    shift: NodeShift,
    curvature: Array,
    moments: Array,
    moment_of_pair: Index,
    datasets: Segments,
) -> Array:
    """E[m_p m_q G*[i(p), i(q)]] (entry, entry, dataset).

    G* replaces G at every node in the rows of the inputs that hold an effect. Between the other inputs both multipliers
    are 1, so G stays there, and the mean of G* - G is added afterwards.
    """
    jacobian, n_random = conditional.jacobian, len(conditional.jacobian.effects)
    i, m = jacobian.input, jacobian.multiplier
    averaged = moments.shape[1] > 2 * len(moments)  # G* is linear in G, so with many nodes averaging first is quicker.
    if averaged:
        conditional = conditional.with_hessian_averaged(moments)
    weight_of_kk = moments.sum(axis=1) if averaged else 1.0  # K'K is the same at every node.
    rows = conditional.hessian_with_effects  # (input with an effect, input, node or pair, subject)
    remaining, k = shift.remaining[:, :, None], shift.k[:, :, None]
    moved = product(rows[:, :n_random], transpose(remaining))  # those rows of G (I - LK)
    moved[:, n_random:] += rows[:, n_random:]
    np.subtract(product(remaining[:n_random], moved), product(transpose(k)[:n_random], k) * weight_of_kk, out=rows)
    numbers = conditional.hessian_row_numbers()[i][:, i]  # (entry, entry) where G*[i(p), i(q)] is held; -1 if it is 0
    hessian = conditional.hessian_rows
    sums = datasets.total(hessian) if averaged else datasets.gram(hessian, moments)
    expected = sums[numbers, moment_of_pair[m][:, m]]
    expected *= (numbers >= 0)[..., None]
    fixed = np.flatnonzero(i >= n_random)
    change = datasets.total(_mean_change_between_fixed_inputs(shift, curvature))
    expected[np.ix_(fixed, fixed)] += change[np.ix_(i[fixed] - n_random, i[fixed] - n_random)]
    return expected


def _mean_change_between_fixed_inputs(shift: NodeShift, curvature: Array) -> Array:
    """E[G* - G] (input, input, subject) for the inputs f that hold no effect. With r the others, and M = (LK)[r, f],

        E[G* - G] = M'A[r, f] + A[f, r] M - M'A[r, r] M - K[:, f]'K[:, f].

    For the exact K the last three terms cancel. They are kept, since with a tiny sigma the rounding error in K matters.
    """
    n_random = len(curvature)
    minus_m, k = transpose(shift.remaining[n_random:]), shift.k[:, n_random:]
    half = product(transpose(minus_m), curvature[:, n_random:] + product(curvature[:, :n_random], minus_m) / 2)
    return -half - transpose(half) - product(transpose(k), k)


def _change_of_variables(
    jacobian: ParameterJacobian, shift: NodeShift, gradient_moments: Array, datasets: Segments
) -> Array:
    """The last three terms of -H_pq, averaged: B + B', with B_pq = (E[m_q g[i(p)]] + K[q, p] / 2) K[p, q]."""
    i, m, k = jacobian.input, jacobian.multiplier, shift.by_multiplier
    bracket = gradient_moments + 0.5 * transpose(k[:, : len(jacobian.effects)])
    sums = datasets.gram(*(x.reshape(-1, 1, x.shape[-1]) for x in (bracket, k)))
    # (input with an effect, multiplier, multiplier, input, dataset) each bracket times each K, summed over subjects
    sums = sums.reshape(*bracket.shape[:2], *k.shape[:2], sums.shape[-1])
    p = np.flatnonzero(i < len(jacobian.effects))  # K[p, q] is zero for any other entry.
    b = np.zeros((jacobian.entries, jacobian.entries, sums.shape[-1]))
    b[p] = sums[i[p, None], m, m[p, None], i]
    return b + transpose(b)
