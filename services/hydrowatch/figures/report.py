"""Self-contained HTML reports. Each has a template in ``templates/`` that extends ``report.html``."""

from collections.abc import Callable
from itertools import count
from math import isnan

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hydrowatch.core.times import iso, iso_date
from hydrowatch.figures.chart import Chart, script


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
    """Fill a template, escaping all values.

    A template numbers and places its charts with ``{% call figure(chart, ...) %}caption{% endcall %}``.
    Several charts in one figure stand side by side where there is room, unless ``stacked=true``.
    """
    numbers = count(1)

    def figure(*charts: Chart, caller: Callable[[], str], stacked: bool = False) -> Markup:
        plots = Markup().join(
            Markup('<div class="plot" data-chart="{}"></div>').format(c.json().decode()) for c in charts
        )
        return Markup(
            '<figure><div class="{}">{}</div><figcaption><b>Figure {}.</b> {}</figcaption></figure>'
        ).format("stacked" if stacked else "beside", plots, next(numbers), caller())

    return _templates.get_template(template).render(
        title=title, figure=figure, script=Markup(script()), **values
    )
