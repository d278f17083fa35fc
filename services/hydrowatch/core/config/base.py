"""What all sections of the settings share."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0, le=1e12)]
PositiveShare = Annotated[float, Meta(gt=0, le=1)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table. A misspelt name is an error, and checks that span fields go in ``__post_init__``."""
