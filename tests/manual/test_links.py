"""What the manual points to exists."""

import re

import click
import pytest

from jmsim.cli.main import main
from jmsim.fitting.results.estimates import STATUSES
from tests.manual.pages import PAGES, ROOT, anchors, links, tokens


def spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_relative_link_and_anchor_resolves(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / link for link in links(PAGES[0])}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_options_and_files_named_in_the_text_exist(page):
    context = click.Context(main)
    options = {
        name: {word for option in main.get_command(context, name).params for word in option.opts} | {"--help"}
        for name in main.list_commands(context)
    }
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for span in spans(page):
        if command := re.match(r"jmsim (\w+)", span):
            assert set(re.findall(r"--[\w-]+", span)) <= options[command[1]], span
        elif target := re.match(r"make ([\w-]+)", span):
            assert target[1] in targets, span
        elif re.fullmatch(r"(configs|benchmarks|tests)/[\w/.]+", span):
            assert (ROOT / span).exists(), span
        elif page.stem == "architecture" and re.fullmatch(r"[\w/]+(\.py|/)", span):
            assert (ROOT / "jmsim" / span.removeprefix("jmsim/")).exists(), span


def test_every_status_is_explained():
    assert set(STATUSES) <= set(spans(ROOT / "docs/methods.md"))
