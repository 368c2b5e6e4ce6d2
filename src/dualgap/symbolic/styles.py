"""The two ways to write the same mathematics: as plain text, and in LaTeX."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dualgap.symbolic.names import GREEK, Name

_LOW = dict(zip("0123456789+−aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True))
_HIGH = dict(zip("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", strict=True))
_VULGAR = {(1, 2): "½", (1, 3): "⅓", (2, 3): "⅔", (1, 4): "¼", (3, 4): "¾", (1, 8): "⅛"}
_IN_LATEX = {
    "−": "-",
    "≤": r"\le ",
    "≥": r"\ge ",
    "∈": r"\in ",
    "∞": r"\infty ",
    "‖": r"\Vert ",
    "′": "'",
    "×": r"\times ",
    "ᵀ": r"^\top ",
    "⟨": r"\langle ",
    "⟩": r"\rangle ",
    "∂": r"\partial ",
    "Π": r"\Pi ",
    "·": r"\cdot ",
    "|": r"\vert ",
}


class Text:
    def signs(self, text: str) -> str:
        """Characters of our own, such as ≤."""
        return text

    def word(self, word: str) -> str:
        """An operator's name, or a name of several letters."""
        return word

    def prose(self, words: str) -> str:
        """Words of our own."""
        return words

    def stem(self, name: Name) -> str:
        return GREEK.get(name.stem, name.stem)

    def symbol(self, name: Name, indices: Sequence[str] = ()) -> str:
        below = name.below and (
            self.low("", [name.below]) if name.below.isdigit() else f"_{name.below}"
        )
        return self.low(self.stem(name) + below + "*" * name.is_starred, indices)

    def low(self, base: str, indices: Sequence[str]) -> str:
        compact = "".join(indices).replace(" ", "")
        if all(each in _LOW for each in compact) and (
            len(indices) < 2 or len(compact) == len(indices)
        ):
            return base + "".join(_LOW[each] for each in compact)
        return f"{base}[{', '.join(indices)}]"

    def high(self, base: str, exponent: str) -> str:
        if all(each in _HIGH for each in exponent):
            return base + "".join(_HIGH[each] for each in exponent)
        return f"{base}^({exponent})"

    def operator(self, name: str, under: Sequence[str]) -> str:
        return self.low("Σ" if name == "sum" else name, under) + " "

    def starred(self, base: str) -> str:
        return f"{base}*"

    def root(self, body: str) -> str:
        return f"√({body})"

    def brackets(self, body: str) -> str:
        return f"({body})"

    def ratio(self, top: int, bottom: int) -> str:
        return _VULGAR.get((top, bottom), f"({top}/{bottom})")

    def fraction(self, top: str, bottom: Sequence[str]) -> str:
        return f"{top}/{bottom[0] if len(bottom) == 1 else self.brackets(self.product(bottom))}"

    def product(self, factors: Sequence[str]) -> str:
        """A dot is put wherever two factors would otherwise run into one word or number."""
        text = last = ""
        for place, factor in enumerate(factors, 1):
            if place < len(factors) and "/" in re.sub(r"\(.*\)", "", factor):
                factor = self.brackets(factor)  # or what follows would seem to be under the line
            ends_in_word = re.search(r"([A-Za-z]{2}|_\w+)\W?$", last)
            starts_word = re.match(r"[A-Za-z]{2}|h\(|√", factor)
            if text and not text.endswith(" "):
                is_spaced = factor.startswith("Σ") or last in _VULGAR.values()
                is_spaced |= bool(starts_word and re.match(r"\w+[(\[ ]", factor))
                text += (
                    " "
                    if is_spaced
                    else "·" * bool(ends_in_word or starts_word or factor[0].isdigit())
                )
            text, last = text + factor, factor
        return text


class Latex(Text):
    def signs(self, text: str) -> str:
        return text.translate(str.maketrans(_IN_LATEX))

    def word(self, word: str) -> str:
        if word in ("log", "exp", "max", "min"):
            return f"\\{word} "
        return (
            word
            if len(word) == 1 or word.isdigit()
            else r"\mathrm{" + word.replace("_", r"\_") + "}"
        )

    def prose(self, words: str) -> str:
        return rf"\text{{{words}}}"

    def stem(self, name: Name) -> str:
        if name.stem in GREEK:
            return (
                "{\\" + {"epsilon": "varepsilon", "phi": "varphi"}.get(name.stem, name.stem) + "}"
            )
        return name.stem if len(name.stem) == 1 else rf"\mathrm{{{name.stem}}}"

    def symbol(self, name: Name, indices: Sequence[str] = ()) -> str:
        below = [self.word(name.below)] if name.below else []
        below += [self._joined(indices)] if indices else []
        return (
            self.stem(name)
            + (f"_{{{','.join(below)}}}" if below else "")
            + "^{*}" * name.is_starred
        )

    def _joined(self, indices: Sequence[str]) -> str:
        return ("" if all(len(each) == 1 for each in indices) else ",").join(indices)

    def low(self, base: str, indices: Sequence[str]) -> str:
        return f"{base}_{{{self._joined(indices)}}}" if indices else base

    def high(self, base: str, exponent: str) -> str:
        has_one = base.endswith("}") and re.search(r"\^\{[^{}]*\}$", base)
        return f"{self.brackets(base) if has_one else base}^{{{exponent}}}"

    def operator(self, name: str, under: Sequence[str]) -> str:
        return f"\\{name}_{{{','.join(under)}}} "

    def starred(self, base: str) -> str:
        return f"{base}^{{*}}"

    def root(self, body: str) -> str:
        return rf"\sqrt{{{body}}}"

    def brackets(self, body: str) -> str:
        is_tall = r"\sum" in body or r"\frac" in body
        return rf"\left({body}\right)" if is_tall else f"({body})"

    def ratio(self, top: int, bottom: int) -> str:
        return rf"\tfrac{{{top}}}{{{bottom}}}"

    def fraction(self, top: str, bottom: Sequence[str]) -> str:
        return rf"\frac{{{top}}}{{{self.product(bottom)}}}"

    def product(self, factors: Sequence[str]) -> str:
        text = ""
        for place, factor in enumerate(factors):
            if place and factor[0].isdigit():
                text += r"\cdot "
            elif place and any(
                each.startswith(r"\mathrm") for each in factors[place - 1 : place + 1]
            ):
                text += r"\,"
            text += factor + " " * (place < len(factors) - 1)
        return text
