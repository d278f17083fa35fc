"""Self-contained HTML reports. Each has a template in ``templates/`` that extends ``report.html``."""

from math import isnan

from jinja2 import Environment, PackageLoader, StrictUndefined

from hydrowatch.core.times import iso, iso_date


def number(value: float | None, spec: str = ".2f") -> str:
    """A figure for a table, with a dash where there is none."""
    return "–" if value is None or isnan(value) else format(value, spec)


_templates = Environment(
    loader=PackageLoader("hydrowatch.figures"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(number=number, iso=iso, iso_date=iso_date)


def render(template: str, *, title: str, **values: object) -> str:
    """All values are escaped, except the ``Markup`` that ``figure.svg`` returns."""
    return _templates.get_template(template).render(title=title, **values)
