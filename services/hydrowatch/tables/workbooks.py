"""Excel and OpenDocument workbooks. The sheet that holds the table is handed on as CSV."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from hydrowatch.core.errors import InputError
from hydrowatch.tables.columns import Column
from hydrowatch.tables.layout import count_named, head_of, split_fields

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def sheet_as_csv(path: Path, data: bytes, columns: Sequence[Column]) -> bytes:
    """The sheet that names the most columns. Two that do so equally are refused, or one would be lost."""
    command = [sys.executable, "-P", "-m", "hydrowatch.tables.sheets"]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if done.returncode < 0 or "MemoryError" in cause:
            cause = (
                "it needs far more memory than its size explains. Is there a stray cell far from the table?"
            )
        raise InputError(f"{path}: not a workbook that can be read: {cause}")
    sheets = {name: text.encode() for name, text in json.loads(done.stdout).items()}
    named = {
        name: max((count_named(split_fields(line, ","), columns) for line in head_of(text)), default=-1)
        for name, text in sheets.items()
    }
    best = [name for name in named if named[name] == max(named.values())]
    if len(best) > 1 and named[best[0]] > 0:
        raise InputError(f"{path}: the sheets {', '.join(best)} each hold such a table: put it all on one")
    return sheets[best[0]] if best else b""
