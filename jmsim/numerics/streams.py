"""Random numbers that depend on the replicate and the purpose, and on nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np

from jmsim.numerics.arrays import Array


@dataclass(frozen=True)
class Streams:
    """One source of randomness for each run of subjects in a batch."""

    seed: int
    keys: Sequence[tuple[int, ...]]  # one for each run, such as (replicate,); entries below 2^32
    sizes: Sequence[int]  # subjects in each run

    def draw(self, purpose: str, sample: Callable[[np.random.Generator, slice], Array]) -> Array:
        """Join `sample(generator, subjects)`, each (subject, ...), into (..., subject).

        Drawing subject by subject means that a larger study starts with the smaller one's subjects.
        """
        ends, parts = np.cumsum(self.sizes).tolist(), list[Array]()
        for run, (size, end) in enumerate(zip(self.sizes, ends, strict=True)):
            if not size and parts:
                continue
            parts.append(sample(self.generator(run, purpose), slice(end - size, end)).T)
        joined = np.empty((*parts[0].shape[:-1], ends[-1]))
        return np.concatenate(parts, axis=-1, out=joined)

    def generator(self, run: int, purpose: str) -> np.random.Generator:
        """That of `SeedSequence(seed, spawn_key=(*key, purpose))`, which is slow to turn those into its words."""
        words = np.array((*self._words, *self.keys[run], crc32(purpose.encode())), np.uint32)
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(words)))

    @cached_property
    def _words(self) -> list[int]:
        return [self.seed >> shift & 0xFFFFFFFF for shift in range(0, max(128, self.seed.bit_length()), 32)]

    def resized(self, counts: Array) -> "Streams":
        """The same runs, counted in items of which each subject has `counts` (subject,)."""
        starts = np.cumsum([0, *self.sizes[:-1]])
        return Streams(self.seed, self.keys, np.add.reduceat(counts, starts).astype(int).tolist())

    def normal(self, purpose: str, *each: int) -> Array:
        return self.draw(purpose, lambda rng, run: rng.standard_normal((run.stop - run.start, *each)))

    def uniform(self, purpose: str, *each: int) -> Array:
        return self.draw(purpose, lambda rng, run: rng.random((run.stop - run.start, *each)))

    def exponential(self, purpose: str) -> Array:
        return self.draw(purpose, lambda rng, run: rng.standard_exponential(run.stop - run.start))
