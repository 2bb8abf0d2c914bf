"""The manual, as a Markdown reader sees it."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@cache
def tokens(page: Path) -> list[Token]:
    """Blocks, each followed by the spans inside it."""
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def links(page: Path) -> list[str]:
    """The relative ones, images included."""
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    return [target for target in targets if target and not re.match(r"\w+:", target)]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = (found[k + 1].content for k, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@cache
def sections(page: Path) -> dict[str, str]:
    """The text under each first- or second-level heading, up to the next."""
    found, lines = tokens(page), page.read_text(encoding="utf-8").splitlines(keepends=True)
    starts = {t.map[0]: found[k + 1].content for k, t in enumerate(found) if t.tag in ("h1", "h2") and t.nesting == 1}
    return {starts[start]: "".join(lines[start:end]) for start, end in pairwise([*starts, None])}


def files(page: Path) -> dict[str, str]:
    """The blocks whose first line is a comment that names a file."""
    blocks = (token.content for token in tokens(page) if token.type == "fence")
    return {name[1]: block for block in blocks if (name := re.match(r"# (\w+\.\w+)\n", block))}


def examples(page: Path) -> list[tuple[str, str]]:
    """The language and text of all that can be run, in order: blocks, and whole commands within the text."""
    found = []
    for token in tokens(page):
        text = token.content
        if token.type == "code_inline" and re.search(r"jmsim \w+ (\w+\.yaml|results/|FILE|DIR|>)", text):
            found.append(("sh", text))
        elif token.type == "fence" and token.info == "console":
            found += [("sh", line[2:]) for line in text.splitlines() if line.startswith("$ ")]
        elif token.type == "fence" and token.info in ("sh", "python") and text not in files(page).values():
            found.append((token.info, text))
    return found
