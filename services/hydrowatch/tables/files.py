"""Output files: their format, and replacing them in one step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from hydrowatch.core.errors import InputError

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "tsv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}


def table_format(path: Path | str) -> str:
    """The format that a file's extension asks for. Call it before long work, to refuse a bad name early."""
    try:
        return FORMATS[Path(path).suffix.lower()]
    except KeyError:
        raise InputError(f"{path}: the name must end in one of {', '.join(FORMATS)}") from None


@contextmanager
def replacing(path: Path | str) -> Iterator[Path]:
    """A draft file to write, which takes the place of ``path`` only if the block succeeds."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        if error.filename and Path(error.filename) != draft:
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
