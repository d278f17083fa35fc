"""The manual's page of settings: ``python -m hydrowatch.core.config.reference FILE``."""

import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import NODEFAULT, inspect, json

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.schemas import field_notes

_INTRODUCTION = """\
# Settings

Nothing needs a setting. Later sources win: the defaults, a TOML file (`--config FILE` or
`HYDROWATCH_CONFIG`), variables, and the command's options. `wait_s` under `[levels]` is the variable
`HYDROWATCH_LEVELS_WAIT_S`; lists in variables are separated by commas. Names are taken in any letter case,
and an unknown one is an error. Relative paths start from the working directory.

`make schemas` generates this page from `services/hydrowatch/core/config/`.
"""


def page() -> str:
    return _INTRODUCTION + "".join(_section("", inspect.type_info(Settings)))


def _section(name: str, kind: inspect.Type) -> Iterator[str]:
    assert isinstance(kind, inspect.StructType)
    notes, inner = field_notes(kind.cls), []
    yield f"\n## {f'`[{name}]`' if name else 'Top level'}\n\n| setting | default | |\n| --- | --- | --- |\n"
    for field in kind.fields:
        path = f"{name.strip('[]')}.{field.name}".lstrip(".")
        if isinstance(field.type, inspect.StructType):
            inner.append((path, field.type))
            continue
        if isinstance(field.type, inspect.DictType) and isinstance(field.type.value_type, inspect.StructType):
            inner.append((f"{path}.NAME", field.type.value_type))
        if isinstance(field.type, inspect.VarTupleType) and isinstance(
            field.type.item_type, inspect.StructType
        ):
            inner.append((f"[{path}]", field.type.item_type))
        default = "" if field.default in (None, NODEFAULT) else f"`{json.encode(field.default).decode()}`"
        note = notes.get(field.name, "").replace("``", "`").replace("|", "\\|")
        if isinstance(field.type, inspect.LiteralType):
            note += f" One of {', '.join(f'`{value}`' for value in field.type.values)}."
        yield f"| `{field.name}` | {'required' if field.required else default} | {note.strip()} |\n"
    for path, table in inner:
        yield from _section(path, table)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), "utf-8")
