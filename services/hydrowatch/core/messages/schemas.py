"""A JSON Schema for each topic: ``python -m hydrowatch.core.messages.schemas FOLDER``."""

import ast
import inspect
import json
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from hydrowatch.core.messages import TOPICS, Message, RawMessage


def field_notes(kind: type) -> dict[str, str]:
    """The docstring under each field of a class and its bases."""
    notes = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("hydrowatch"):
            (definition,) = ast.parse(inspect.getsource(base)).body
            assert isinstance(definition, ast.ClassDef)
            for field, after in pairwise(definition.body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    notes[ast.unparse(field.target)] = " ".join(ast.literal_eval(after.value).split())
    return notes


def schema(kind: type[Message]) -> dict[str, Any]:
    head = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": kind.topic,
        "x-key": kind.key_field,
    }
    if issubclass(kind, RawMessage):
        media = "application/vnd.fdsn.mseed"
        return head | {
            "description": f"Not JSON. {kind.__doc__}",
            "type": "string",
            "contentMediaType": media,
        }
    definitions = msgspec.json.schema(kind)["$defs"]
    body = definitions.pop(kind.__name__)
    for name, note in field_notes(kind).items():
        if name in body["properties"]:
            body["properties"][name]["description"] = note
    return body | head | {"x-identity": kind.identity} | ({"$defs": definitions} if definitions else {})


def files() -> dict[str, str]:
    return {
        f"{topic}.json": json.dumps(schema(kind), indent=2, ensure_ascii=False) + "\n"
        for topic, kind in TOPICS.items()
    }


if __name__ == "__main__":
    for name, text in files().items():
        Path(sys.argv[1], name).write_text(text, "utf-8")
