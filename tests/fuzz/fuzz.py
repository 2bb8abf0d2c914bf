"""Fuzz a parser. It needs `pip install atheris`, and passes further options to libFuzzer.

    python -m tests.fuzz.fuzz scenario -max_total_time=60

Each new kind of failure is printed with its input and the search goes on. Keep them in test_found.py.
"""

import random
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import atheris
import yaml

with atheris.instrument_imports(include=["jmsim.spec"]):
    from tests.fuzz.targets import TARGETS

PATIENCE = 3
FORMULAS = [
    "0 + t*(arm + `a b`) + I(t^2) - 1",
    "value(z, lag=1):arm + slope(z) + area(z) + random(z) + effect(z.Intercept)",
    "ns(t, knots=[1, 3], bounds=[0, 10]) + bs(t, df=5, degree=2) + poly(t, 2)",
    "log10(exp(a1 - a2*t) + exp(a3 - a4*t))",
    "round(-a/(1e-3 + t**b)) >= expit(2)",
]
VALUES = [None, True, 0, 1, -1, 2, 0.5, 1e-300, 1e300, 10**30, "", "t", "z", "arm", "\ud800", "a\0", *FORMULAS]
VALUES += [[], {}, [[]], [0], [1, 2], {"t": 1}, "log(t)", "I(1/t)", "0", "1", "aft", "unspecified", "poisson"]
SCENARIOS = [path.read_bytes() for path in sorted(Path(__file__).parents[2].glob("configs/**/*.yaml"))]
SCENARIOS = [text for text in SCENARIOS if b"design:" in text]


def entries(value):
    """Each container below `value` with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from entries(value[key])


def mutate(content: bytes, size: int, seed: int) -> bytes:
    """Changed bytes are seldom still valid, so most changes replace one whole value."""
    chance = random.Random(seed)
    if chance.random() < 0.3:
        return atheris.Mutate(content, size)
    document, donor = (yaml.load(chance.choice(SCENARIOS), yaml.CSafeLoader) for _ in range(2))
    (block, key), (other, name) = (chance.choice(list(entries(d))) for d in (document, donor))
    if chance.random() < 0.7:
        block[key] = chance.choice(VALUES)
    else:
        block[name if isinstance(block, dict) else key] = other[name]
    return yaml.safe_dump(document, sort_keys=False).encode()[:size]


def give_up(*_):
    raise TimeoutError(f"over {PATIENCE} CPU seconds")


def main(name: str, *options: str) -> None:
    seen = set()
    signal.signal(signal.SIGVTALRM, give_up)

    def attempt(content: bytes) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        try:
            TARGETS[name](content)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := f"{frame.filename}:{frame.lineno}") not in seen:
                seen.add(place)
                print(f"{place}: {error!r}\n{content!r}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    files = name == "scenario"
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SCENARIOS[:3] if files else map(str.encode, FORMULAS)):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([name, corpus, *options], attempt, **({"custom_mutator": mutate} if files else {}))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
