"""Gives each quantity and each range a symbol of its own, and keeps the legend."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dualgap.symbolic.algebra import Quantity, Range, Role, Selection

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi "
    "chi psi omega"
)
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστφχψω", strict=True))
_MULTIPLIERS = ["lambda", "mu", "eta", "zeta", "omega", "kappa", "chi", "psi", "sigma"]
_LETTERS = {Role.MULTIPLIER: _MULTIPLIERS, Role.VARIABLE: "uvtzq", Role.CONSTANT: "cdgqmtuv"}
_OF_RANGES = {"the rows": "i", "the outputs": "k", "the features": "j"}
_SAFE = re.compile(r"([A-Za-z]+)_?(\d*)((?:_[A-Za-z0-9]+)*)")


class Name(NamedTuple):
    """`stem` is a letter, a Greek letter's name or a word. Every part is safe to typeset."""

    stem: str
    below: str = ""
    is_starred: bool = False

    @property
    def plain(self) -> str:
        return "_".join(filter(None, [self.stem, self.below, "star" * self.is_starred]))


def _parsed(wanted: str) -> Name | None:
    if not (found := _SAFE.fullmatch(wanted.rstrip("_"))) or len(wanted) > 30:
        return None
    words = [found[2], *found[3].split("_")]
    is_starred = words[-1] == "star"
    stem = found[1].removesuffix("s") if found[1].removesuffix("s") in GREEK else found[1]
    return Name(stem, "_".join(filter(None, words[: len(words) - is_starred])), is_starred)


class Names:
    """`first` have their choice of names before any other, in this order."""

    def __init__(self, first: Iterable[Quantity]) -> None:
        self._taken = {Name("h"), Name("phi")}
        self._names: dict[object, Name] = {}
        #: What has been asked for, in that order.
        self.used: dict[Quantity | Range | Selection, None] = {}
        for each in first:
            if (name := _parsed(each.wanted)) and name not in self._taken:
                self._take(each, iter([name]))

    def _take(self, owner: object, choices: Iterator[Name]) -> Name:
        if owner not in self._names:
            self._names[owner] = next(each for each in choices if each not in self._taken)
            self._taken.add(self._names[owner])
        return self._names[owner]

    def of(self, own: Quantity) -> Name:
        self.used[own] = None
        wanted = _parsed(own.wanted)
        stems = _LETTERS.get(own.role, _LETTERS[Role.CONSTANT])
        if wanted is not None and own.role == Role.MULTIPLIER and wanted.below:
            choices = [wanted._replace(stem=each) for each in (wanted.stem, *stems)]
        else:
            choices = [wanted] if wanted else []
        return self._take(own, itertools.chain(choices, _numbered(stems)))

    def peek(self, own: Quantity) -> Name:
        """Its name if it has one yet. This does not put it in the legend."""
        return self._names.get(own, Name(""))

    def of_range(self, own: Range) -> Name:
        if own.subset is not None:
            return self.of_range(own.subset.source)
        self.used[own] = None
        wanted = _OF_RANGES.get(own.meaning, "")
        letters = (Name(each) for each in f"{wanted}plmrteoj")
        return self._take(own, itertools.chain(letters, _numbered("p")))

    def of_selection(self, own: Selection, *, as_set: bool) -> Name:
        """A set's capital, or the letter of a list of numbers."""
        self.used[own] = None
        return self._take((own, as_set), _numbered("PNQRTUV" if as_set else "aogq"))

    def given_to(self, own: Selection) -> list[Name]:
        return [self._names[key] for key in ((own, True), (own, False)) if key in self._names]


def _numbered(stems: Iterable[str]) -> Iterator[Name]:
    for number in itertools.count(1):
        yield from (Name(stem, str(number) * (number > 1)) for stem in stems)
