"""Texts as messages list them, and as a reader would take them to be alike."""

from collections.abc import Iterable

_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # from the full-width forms of East Asian keyboards


def listing(items: Iterable[str], limit: int = 8) -> str:
    texts = [item if item.isprintable() else repr(item)[1:-1] for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(text if len(text) <= 40 else text[:37] + "..." for text in texts[:limit]) + more


def natural_order(labels: Iterable[str]) -> list[str]:
    """The labels sorted with short before long, so that 9 comes before 10."""
    return sorted(sorted(labels), key=len)


def appearance(text: str) -> str:
    """A key that is equal for texts that differ only in their kind of spaces, letters' width or unseen characters."""
    spaced = " ".join(text.translate(_NARROW).split())
    return spaced if spaced.isprintable() else "".join(filter(str.isprintable, spaced))


def folded(text: str) -> str:
    """A key that is equal for texts that look alike but for capitals or a final full stop."""
    return appearance(text).casefold().rstrip(".")
