"""The few shapes of Grafana's dashboard JSON that hydrowatch uses."""

from textwrap import dedent

POSTGRES = {"type": "grafana-postgresql-datasource", "uid": "hydrowatch-postgres"}
PROMETHEUS = {"type": "prometheus", "uid": "hydrowatch-prometheus"}
LEVEL_UNIT = "dB re 1 µPa²/Hz"


def sql(query, form="time_series"):
    text = dedent(query).strip()
    return {"datasource": POSTGRES, "editorMode": "code", "rawQuery": True, "format": form, "rawSql": text}


def promql(expression, legend="", instant=False):
    return {
        "datasource": PROMETHEUS,
        "expr": expression,
        "legendFormat": legend,
        "instant": instant,
        "range": not instant,
    }


def fixed(colour):
    return {"mode": "fixed", "fixedColor": colour}


def steps(base, *rest):
    """Colours by value: ``steps("green", (1, "red"))``."""
    return {"mode": "absolute", "steps": [{"value": v, "color": c} for v, c in [(None, base), *rest]]}


def field(name, **properties):
    """Settings for one series or column. ``custom_lineWidth`` stands for ``custom.lineWidth``."""
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": key.replace("_", "."), "value": value} for key, value in properties.items()],
    }


def interval(lower, upper):
    """Shades the space between two series."""
    plain = {"custom_lineWidth": 0, "custom_showPoints": "never", "color": fixed("blue")}
    return [field(upper, custom_fillBelowTo=lower, custom_fillOpacity=18, **plain), field(lower, **plain)]


def _panel(kind, title, target, size, about, defaults, overrides, options):
    return {
        "type": kind,
        "title": title,
        "description": about,
        "gridPos": {"w": size[0], "h": size[1]},
        "datasource": target["datasource"],
        "targets": [{"refId": "A", **target}],
        "fieldConfig": {"defaults": defaults, "overrides": list(overrides)},
        "options": options,
    }


def series(title, target, size=(12, 8), about="", unit="none", overrides=(), **style):
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": {"pointSize": 4, **style}}
    return _panel("timeseries", title, target, size, about, defaults, overrides, options)


def table(title, query, size=(24, 8), about="", overrides=(), empty="None"):
    defaults = {"noValue": empty, "custom": {"filterable": True}}
    return _panel("table", title, sql(query, "table"), size, about, defaults, overrides, {"showHeader": True})


def verdict(title, target, calm, colour, about):
    """A count of things that are wrong, which reads ``calm`` on green at zero."""
    defaults = {
        "color": {"mode": "thresholds"},
        "thresholds": steps("green", (1, colour)),
        "mappings": [
            {"type": "value", "options": {"0": {"text": calm}}},
            {"type": "special", "options": {"match": "null", "result": {"text": "Unknown", "color": "red"}}},
        ],
    }
    options = {"colorMode": "background", "graphMode": "none", "reduceOptions": {"calcs": ["lastNotNull"]}}
    return _panel("stat", title, target, (8, 4), about, defaults, (), options)


def alert_list(title, labels=""):
    options = {
        "viewMode": "list",
        "groupMode": "default",
        "maxItems": 30,
        "sortOrder": 3,  # by importance
        "dashboardAlerts": False,
        "alertName": "",
        "alertInstanceLabelFilter": labels,
        "datasource": "hydrowatch metrics",
        "stateFilter": {"firing": True, "pending": True, "noData": False, "normal": False, "error": True},
    }
    return {"type": "alertlist", "title": title, "gridPos": {"w": 24, "h": 7}, "options": options}


def variable(name, query):
    text = dedent(query).strip()
    return {
        "type": "query",
        "name": name,
        "label": name.capitalize(),
        "datasource": POSTGRES,
        "query": text,
        "refresh": 1,  # when the dashboard loads
        "sort": 0,
    }


def dashboard(name, since, panels, variables=(), annotations=()):
    """Panels fill each row from the left."""
    x = y = bottom = 0
    for number, panel in enumerate(panels, 1):
        place = panel["gridPos"]
        if x + place["w"] > 24:
            x, y = 0, bottom
        panel["id"] = number
        place.update(x=x, y=y)
        x, bottom = x + place["w"], max(bottom, y + place["h"])
    return {
        "uid": f"hydrowatch-{name}",
        "title": name.capitalize(),
        "tags": ["hydrowatch"],
        "schemaVersion": 39,
        "editable": False,
        "timezone": "utc",
        "weekStart": "monday",
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": f"now-{since}", "to": "now"},
        "links": [{"type": "dashboards", "title": "hydrowatch", "tags": ["hydrowatch"]}],
        "templating": {"list": list(variables)},
        "annotations": {"list": list(annotations)},
        "panels": panels,
    }
