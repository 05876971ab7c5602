"""A result's making as plain text."""

import textwrap
from collections.abc import Hashable
from typing import Any

from geogmrf.methods.facts import Facts
from geogmrf.methods.references import REFERENCES
from geogmrf.methods.sentences import PARAGRAPHS

WIDTH = 100


class Text(str):
    """A notebook shows it as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def describe(result: Any, column: Hashable | None = None) -> str:
    """Say how a ``result`` was made and which papers to cite, as the start of a methods section.

    It may be lazy, reopened, or the path of a file. ``column`` names one variable of a whole Dataset's.
    """
    facts = Facts.of(result, column)
    paragraphs = [" ".join(filter(None, (say(facts) for say in own))) for own in PARAGRAPHS]
    cited = [paper for words, paper in REFERENCES.items() if words in "".join(paragraphs)]
    parts = [textwrap.fill(paragraph, WIDTH, break_on_hyphens=False) for paragraph in paragraphs]
    if len(facts.models) == 1:
        parts.append("\n".join(["Parameters", *repr(facts.models[0]).splitlines()[1:]]))
    papers = [textwrap.fill(paper, WIDTH, initial_indent="  ", subsequent_indent="    ") for paper in cited]
    return Text("\n\n".join([*parts, "\n".join(["References", *papers])]))
