"""Which cluster each subject belongs to, and random numbers that a cluster's members share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jmsim.data.covariates import Covariates
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.streams import Streams
from jmsim.spec.design.design import Design


def membership(design: Design, streams: Streams) -> dict[str, Array]:
    """The covariates of cluster and zygosity. Members are neighbours, and monozygotic pairs come first."""
    if not (design.cluster and (groups := design.clusters or design.twins)):
        return {}
    count, written = groups.number, design.clusters and design.clusters.sizes

    def members(rng: np.random.Generator, _: slice) -> Array:
        sizes = design.N // count + (np.arange(count) < design.N % count)
        if written == "random":
            sizes = 1 + rng.multinomial(design.N - count, np.full(count, 1 / count))
        return np.repeat(np.arange(count, dtype=float), written if isinstance(written, tuple) else sizes)

    cluster = streams.draw("clusters", members)
    if design.twins and design.zygosity:
        return {design.cluster: cluster, design.zygosity: (cluster < design.twins.mz).astype(float)}
    return {design.cluster: cluster}


@dataclass(frozen=True)
class _Shared(Streams):
    count: int  # clusters in each run
    owner: Index  # (subject,) among the clusters of all runs

    def draw(self, purpose: str, sample: Callable[[np.random.Generator, slice], Array]) -> Array:
        clusters = Streams(self.seed, self.keys, [self.count] * len(self.sizes))
        return clusters.draw(purpose, sample).take(self.owner, -1)


def per(column: str | None, covariates: Covariates, streams: Streams) -> Streams:
    """Streams that draw once for each cluster in `column`, and give all its members that number."""
    if column is None:
        return streams
    cluster = covariates[column].astype(np.intp)
    count, run = int(cluster.max()) + 1, np.repeat(np.arange(len(streams.sizes)), streams.sizes)
    return _Shared(streams.seed, streams.keys, streams.sizes, count, run * count + cluster)
