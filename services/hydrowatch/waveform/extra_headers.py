"""What the JSON extra headers of a miniSEED 3 record say about its samples.

The keys are followed in compiled code, as this runs for every record inside the compiled scan.
"""

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inner

_QUOTE, _BACKSLASH, _COLON, _OPEN, _CLOSE, _TRUE = b'"\\:{}t'


def _code(key: bytes) -> int:
    """Hash a key as ``stated_faults`` does."""
    value = 0
    for byte in key:
        value = (value * 257 + byte) & 0xFFFFFFFFFFFF
    return value


_FDSN, _FLAGS, _CALIBRATION, _SEQUENCE, _SATURATION, _CLIPPING = map(
    _code, b"FDSN Flags Calibration Sequence AmplifierSaturation DigitizerClipping".split()
)


@inner
def stated_faults(data: NDArray[np.uint8], at: int, stop: int) -> tuple[bool, bool]:
    """Return whether the JSON from ``at`` to ``stop`` reports clipping, and whether a calibration.

    Clipping is ``FDSN.Flags.AmplifierSaturation`` or ``FDSN.Flags.DigitizerClipping`` set to true. A
    calibration is an entry in ``FDSN.Calibration.Sequence``.
    """
    clipped = calibrating = False
    depth = text = owner = group = key = 0
    while at < stop:
        byte = data[at]
        if byte == _QUOTE:
            text, at = 0, at + 1
            while at < stop and data[at] != _QUOTE:
                text = (text * 257 + int(data[at])) & 0xFFFFFFFFFFFF
                at += 2 if data[at] == _BACKSLASH else 1
        elif byte == _COLON:
            if depth == 1:
                owner, group, key = text, 0, 0
            elif depth == 2:
                group, key = text, 0
            elif depth == 3:
                key = text
        elif byte == _OPEN:
            depth += 1
            calibrating |= owner == _FDSN and group == _CALIBRATION and key == _SEQUENCE
        elif byte == _CLOSE:
            depth -= 1
        elif byte == _TRUE:  # outside strings, only "true" holds this letter
            clipped |= owner == _FDSN and group == _FLAGS and key in (_SATURATION, _CLIPPING)
        at += 1
    return clipped, calibrating
