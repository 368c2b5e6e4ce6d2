"""Results as a terminal and a notebook show them."""

from html import escape


def untypeset(html: str) -> str:
    """Keep a notebook from reading a user's dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def labelled_lines(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<14} {value}" for label, value in rows)


def labelled_table(rows: list[tuple[str, str]]) -> str:
    cell = '<{0} style="text-align:left">{1}</{0}>'.format
    body = (
        f"<tr>{cell('th', escape(label))}{cell('td', escape(text))}</tr>" for label, text in rows
    )
    return untypeset(f"<table>{''.join(body)}</table>")
