"""A Markdown extension that turns LaTeX into MathML, which a browser shows with no script."""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension
from markdown.postprocessors import Postprocessor

# What TeX does unasked, and a browser does not.
_MENDED = {
    "<mi>log</mi>": '<mo lspace="0.1em" rspace="0.15em">log</mo>',
    '<mo stretchy="false">&#x0007C;</mo>': "<mi>|</mi>",
    '<mo fence="false" stretchy="false">&#x02016;</mo>': "<mi>‖</mi>",
    "<mo>&#x02016;</mo>": "<mi>‖</mi>",
    "<mi>&#x02032;</mi>": "<mi style=\"font-feature-settings: 'ssty'\">′</mi>",
    # Firefox reports an empty value as an error.
    ' columnspacing=""': "",
    # The font's own dot accent is a speck at the size of text.
    "<mo>&#x002D9;</mo>": '<mo class="dot">•</mo>',
}
_FORMULAS = (
    (r'<span class="arithmatex">\\\((.*?)\\\)</span>', "inline"),
    (r'<div class="arithmatex">\\\[(.*?)\\\]</div>', "block"),
    (r"<p>\$\$(.*?)\$\$</p>", "block"),
)


def unlike_tags(markdown):
    """Markdown would take the `<t` of `$f<t$` for the start of an HTML tag."""
    formula = r"\$\$.*?\$\$|\$[^$]*?\$"
    pieces = re.split(rf"(```.*?```|`[^`]*`|{formula})", markdown, flags=re.DOTALL)
    return "".join(each.replace("<", "< ") if each[:1] == "$" else each for each in pieces)


def typeset(latex, display):
    latex = re.sub(r"\\\\\[\w+\]", r"\\\\", html.unescape(latex))
    latex = latex.replace("{aligned}", "{align*}").replace("{gathered}", "{align*}")
    # The converter knows neither \arg nor a size on a named delimiter.
    latex = re.sub(r"\\[Bb]ig[lr]?(?=\\[a-zA-Z])", "", latex).replace(r"\arg", r"\text{arg}\,")
    # Chromium ignores a request for bold, so it gets the bold character.
    latex = re.sub(r"\\mathbf\s*(1|\{1\})", "{𝟏}", latex)
    mathml = convert(latex, display=display)
    for plain, mended in _MENDED.items():
        mathml = mathml.replace(plain, mended)
    return f'<div class="formula">{mathml}</div>' if display == "block" else mathml


class _Typesetter(Postprocessor):
    def run(self, text):
        for pattern, display in _FORMULAS:
            text = re.sub(pattern, lambda m, d=display: typeset(m[1], d), text, flags=re.DOTALL)
        return text


class _MathML(Extension):
    def extendMarkdown(self, md):
        md.postprocessors.register(_Typesetter(md), "mathml", priority=0)


makeExtension = _MathML
