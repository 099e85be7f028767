"""Fills in the template of a page that opens offline. Users' text in it stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from softsense.text.table import format_cell


def render(template: str, **values: object) -> bytes:
    loader = PackageLoader("softsense_train.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["cell"] = format_cell
    page = environment.get_template(template).render(plotly=get_plotlyjs(), **values)
    return page.encode(errors="backslashreplace")
