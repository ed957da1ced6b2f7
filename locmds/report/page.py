"""A page and its parts. Every function escapes the text that it is given, and returns `Html`."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any, NewType

from plotly.io import to_html
from plotly.offline import get_plotlyjs

from locmds import __version__
from locmds.arrays import Array
from locmds.io.text import PathLike, replacing

Html = NewType("Html", str)

# The browser itself refuses anything from outside the file.
_POLICY = "default-src 'unsafe-inline' 'unsafe-eval' data: blob:"
# Plotly logs a replay that is cut short, and rejects it with no reason. That is no error.
_SCRIPT = """Plotly.setPlotConfig({logging: 0});
addEventListener("unhandledrejection", event => event.reason ?? event.preventDefault());"""
_CONFIG = {
    "displaylogo": False,
    "displayModeBar": True,
    "modeBarButtons": [["pan2d", "zoom2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
    "doubleClick": "reset",
}


def write_page(path: PathLike, title: str, parts: Iterable[Html]) -> None:
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{files("locmds.report").joinpath("page.css").read_text("utf-8")}</style>
<script>{get_plotlyjs()}</script>
<script>{_SCRIPT}</script>
</head>
<body>
<h1>{escape(title)}</h1>
{_joined(parts)}
{note(f"Written by locmds {__version__}.")}
</body>
</html>
"""
    with replacing(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")  # a file's name may be any bytes


def _joined(parts: Iterable[Html]) -> str:
    return "\n".join(parts)


def section(title: str, *parts: Html) -> Html:
    """Nothing, if it has no content."""
    content = _joined(filter(None, parts))
    return Html(content and f"<section>\n<h2>{escape(title)}</h2>\n{content}\n</section>")


def panels(titled: Iterable[tuple[str, Html]]) -> Html:
    """Side by side where there is room."""
    cells = "".join(f"<div><h3>{escape(title)}</h3>{part}</div>" for title, part in titled)
    return Html(cells and f'<div class="panels">{cells}</div>')


def bullets(lines: Iterable[str]) -> Html:
    items = "".join(f"<li>{escape(line)}</li>\n" for line in lines)
    return Html(items and f"<ul>\n{items}</ul>")


def note(*sentences: str) -> Html:
    text = " ".join(filter(None, sentences))
    return Html(text and f'<p class="note">{escape(text)}</p>')


def listing(text: str) -> Html:
    return Html(f"<pre>{escape(text)}</pre>")


def table(columns: Mapping[str, Sequence[Any] | Array], words: Iterable[str] = ()) -> Html:
    """The columns named in `words` are aligned left."""
    looks = [' class="words"' * (name in words) for name in columns]

    def row(tag: str, cells: Iterable[Any]) -> str:
        pairs = zip(looks, map(cell, cells), strict=True)
        return "<tr>" + "".join(f"<{tag}{look}>{escape(text)}</{tag}>" for look, text in pairs)

    rows = [row("th", columns), *(row("td", each) for each in zip(*columns.values(), strict=True))]
    return Html('<div class="scroll"><table>\n' + "</tr>\n".join(rows) + "</tr>\n</table></div>")


def cell(value: Any, spec: str = ".4g") -> str:
    if value is None or value != value:
        return ""
    return format(value, f"z{spec}") if isinstance(value, float) else str(value)


def chart(name: str, figure: dict[str, Any], look: str = "", style: str = "") -> Html:
    """`figure` is plain dicts, since plotly's classes would take longer than all the rest."""
    still = figure["layout"].get("dragmode") is False
    inner = to_html(
        figure,
        _CONFIG | {"displayModeBar": not still},
        auto_play=False,
        include_plotlyjs=False,
        full_html=False,
        validate=False,
        div_id=name,
    )
    return Html(f'<div class="chart {look}" style="{style}">{inner}</div>')
