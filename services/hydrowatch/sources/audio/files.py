"""Reads any part of a WAV or FLAC file, also of one that its recorder never finished."""

import io
import re
import struct
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from hydrowatch.core.errors import InputError
from hydrowatch.core.stamps import SOUNDTRAP
from hydrowatch.core.storage import File

Counts = NDArray[np.float32]

FASTEST_HZ = 768_000
_PLAIN = {
    "PCM_U8": (1, "u1"),
    "PCM_16": (2, "<i2"),
    "PCM_24": (3, "<i4"),
    "PCM_32": (4, "<i4"),
    "FLOAT": (4, "<f4"),
    "DOUBLE": (8, "<f8"),
}
"""For each encoding that is read as it lies in a WAV file: a sample's bytes, and the type that holds it."""
_BITS = {"PCM_24": 24, "PCM_32": 32}
_HEADER_BYTES, _BLOCK_BYTES = 2**16, 2**19
_HARP_OF_ONE_PART = 88
"""A HARP's header has 56 bytes, and 32 for each part. Clips cut from such files keep one part."""
_SMALLEST_BLOCK = 4096
_MOST_CHUNKS = 1000
_UNKNOWN_LENGTH = 2**36
"""FLAC cannot state this many frames."""
_SEAM_FRAMES = 2048
_TRIGGERED = re.compile(rb"Amplitude threshold was|Frequency trigger \(|(?:\x01\x00|\xff\xff){32}\x00{448}")
"""An AudioMoth's note in the header, or the block that it writes in place of a quiet stretch."""
_AUDIOMOTH_START = re.compile(r"Recorded at (\d\d):(\d\d):(\d\d) (\d\d)/(\d\d)/(\d{4}) \(UTC([-+:\d]*)\)")
_WAVE64_DATA = re.compile(rb"data\xf3\xac\xd3\x11.{8}(.{8})", re.DOTALL)
_MOST_LOG_BYTES = 2**24


class Header(NamedTuple):
    rate_hz: int
    tracks: int
    frames: int
    """How many samples each track really has, whatever the file says."""
    encoding: str
    offset: int | None
    """Where the samples begin, if they lie there as plain numbers."""
    unfinished: bool
    """The file states another length than it has."""
    unused_bytes: int = 0
    """How much follows the stated end that is not taken for sound."""
    logged_start: str = ""
    """The start, as a SoundTrap's log beside the file or an AudioMoth's header spells it."""

    @property
    def full_count(self) -> int:
        """The count at full scale. Floats are scaled like 16 bits, so that their clipping shows too."""
        return int(2 ** (_BITS.get(self.encoding, 16) - 1))


def read_header(file: File) -> Header:
    """Raises InputError if the file is not audio that can be used, and OSError if it cannot be read."""
    with file.open(_HEADER_BYTES) as stream:
        head = stream.read(_HEADER_BYTES)
        stream.seek(closed := int.from_bytes(head[4:8], "little") + 8)
        joined = head[:4] == stream.read(4) == b"RIFF"  # libsndfile refuses a WAV file that another follows.
        try:
            with soundfile.SoundFile(_View(stream, size=closed * joined)) as sound:
                header = Header(sound.samplerate, sound.channels, sound.frames, sound.subtype, None, False)
                is_flac = sound.format == "FLAC"
        except soundfile.LibsndfileError as error:
            cause = error.error_string.rstrip(".") if file.size else "it is empty"
            raise InputError(f"cannot be read as WAV or FLAC: {cause}") from None
        if header.rate_hz > FASTEST_HZ:
            raise InputError(f"its {header.rate_hz:,} samples a second are over the limit of {FASTEST_HZ:,}")
        if not header.encoding.startswith("PCM") and header.encoding not in _PLAIN:
            raise InputError(f"its encoding, {header.encoding}, is lossy and would give wrong levels")
        if re.search(r"(?i)_\d{6}T(?![^\W_])", file.name) or (not is_flac and _TRIGGERED.search(head)):
            raise InputError("it is an AudioMoth's triggered recording, which lacks the quiet parts")
        header = header._replace(logged_start=_logged_start(file, head))
        if is_flac:
            return _with_flac_length(stream, header)
        return _with_wav_length(stream, header, head, file.size) if header.encoding in _PLAIN else header


def _logged_start(file: File, head: bytes) -> str:
    note = _AUDIOMOTH_START.search(head.decode("latin-1"))
    if note and note.expand(r"\6\5\4_\1\2\3") in file.name:  # Otherwise it has been cut or corrected.
        return note.expand(r"\6-\5-\4T\1:\2:\3\7")
    if file.in_bucket and not SOUNDTRAP.search(file.name):  # each look costs a request
        return ""
    with (
        suppress(FileNotFoundError),
        replace(file, url=f"{file.url.rpartition('.')[0]}.log.xml").open() as log,
    ):
        text = log.read(_MOST_LOG_BYTES).replace(b"\0", b"")  # It may be UTF-16.
        if found := re.search(rb"""SamplingStartTimeUTC\W+([^"'<]{1,50})""", text):
            return found[1].decode(errors="replace")
    return ""


def _with_wav_length(stream: IO[bytes], header: Header, head: bytes, size: int) -> Header:
    """A recorder writes the length last, so after a power loss it is zero, stale or too large."""
    at, frame_bytes = 12, _PLAIN[header.encoding][0] * header.tracks
    if not head.startswith((b"RIFF", b"RF64")):
        if (data := _WAVE64_DATA.search(head)) and (length := int.from_bytes(data[1], "little") - 24) > 0:
            header = header._replace(frames=min(header.frames, length // frame_bytes))
        spare = size - header.frames * frame_bytes
        return header._replace(unused_bytes=spare if spare > _SMALLEST_BLOCK else 0)
    for _ in range(_MOST_CHUNKS):
        name, length = _chunk_at(stream, at)
        at += 8
        if name == b"harp" and length > _HARP_OF_ONE_PART:
            raise InputError("it is a HARP's x.wav, whose parts each have their own time: convert it to WAV")
        if name == b"data":
            end = at + header.frames * frame_bytes
            following = [_chunk_at(stream, place) for place in (end, end + end % 2)]
            ends_well = size - end < 8 + frame_bytes or any(
                re.fullmatch(rb"(?!RIFF)[\w ]{4}|ID3.|TAG.", name, re.DOTALL)
                and (count <= size - end or size - end < 4096)
                for name, count in following
            )
            # Where the whole file's length is stated rightly, more sound is likelier than something appended.
            most = 2 if int.from_bytes(head[4:8], "little") + 8 == size else 1.25
            if not ends_well and (
                following[0][0] == b"RIFF"
                or not _goes_on(stream, header._replace(offset=at), size - end, most)
            ):
                return header._replace(offset=at, unused_bytes=size - end)
            frames = header.frames if ends_well else (size - at) // frame_bytes
            stated = header.frames if length == 2**32 - 1 else length // frame_bytes  # RF64 has it elsewhere
            return header._replace(frames=frames, offset=at, unfinished=frames != stated)
        at += length + length % 2
    return header


def _goes_on(stream: IO[bytes], header: Header, spare_bytes: int, most: float) -> bool:
    """Tell whether the bytes after the stated end are as rough as the samples, within the factor ``most``.

    A header alone cannot tell a stale length from a closed file to which something was appended.
    """
    count = min(_SEAM_FRAMES, header.frames, spare_bytes // _PLAIN[header.encoding][0] // header.tracks)
    if count < 8:
        return header.frames < 8
    samples = np.empty(2 * count, np.float32)
    with np.errstate(all="ignore"):
        Track(stream, header, 0, 1).read(header.frames - count, samples)
        steps = np.quantile(np.abs(np.diff(samples.reshape(2, count))), 0.75, axis=1)
    one_count = 2.0 ** (1 - 8 * _PLAIN[header.encoding][0])
    return bool(steps.max() <= most * steps.min() + one_count)


def _chunk_at(stream: IO[bytes], at: int) -> tuple[bytes, int]:
    stream.seek(at)
    return struct.unpack("<4sI", stream.read(8).ljust(8, b"\0"))


def _with_flac_length(stream: IO[bytes], header: Header) -> Header:
    """The stated length holds if the last frame that it promises is there, and no later one."""

    def has(frame: int) -> bool:
        with suppress(soundfile.LibsndfileError), _Decoder(_View(stream, frame + 1)) as decoder:
            decoder.seek(frame)
            return decoder.fill(np.empty((1, header.tracks), np.float32))
        return False

    if 0 < header.frames < _UNKNOWN_LENGTH - 1 and has(header.frames - 1) and not has(header.frames):
        return header
    with _Decoder(_View(stream, 0)) as decoder:
        decoder.pass_over(_UNKNOWN_LENGTH)
        return header._replace(frames=decoder.tell(), unfinished=decoder.tell() != header.frames)


class _View(io.RawIOBase):
    """A file for libsndfile, which believes any stated length. No seek leaves the file.

    With ``flac_frames``, a FLAC file seems to state that length, where 0 means that it is unknown.
    With ``size``, the file seems to end there.
    """

    def __init__(self, stream: IO[bytes], flac_frames: int | None = None, size: int = 0) -> None:
        self._stream, self._size, self._changes = (
            stream,
            size or stream.seek(0, io.SEEK_END),
            dict[int, int](),
        )
        stream.seek(0)
        if flac_frames is not None:
            tag = stream.read(10)  # An ID3 tag may come first. Its length has 7 bits to a byte.
            at = 21 + tag.startswith(b"ID3") * (10 + sum(b << 7 * i for i, b in enumerate(tag[:5:-1])))
            stream.seek(at)
            self._changes = dict(enumerate(((stream.read(1)[0] >> 4 << 36) + flac_frames).to_bytes(5), at))
            stream.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(min(max((0, self.tell(), self._size)[whence] + offset, 0), self._size))

    def tell(self) -> int:
        return self._stream.tell()

    def readinto(self, buffer: Any) -> int:
        start, data = self.tell(), bytearray(self._stream.read(len(buffer)))
        for at, value in self._changes.items():
            if 0 <= at - start < len(data):
                data[at - start] = value
        buffer[: len(data)] = data
        return len(data)


class _Decoder(soundfile.SoundFile):
    """Decodes a stream from its start. It is useless after an error."""

    def __init__(self, stream: IO[bytes] | _View) -> None:
        stream.seek(0)
        super().__init__(stream)

    def seekable(self) -> bool:
        """Else soundfile seeks after each read, which is slow in FLAC and fails if the file is cut short."""
        return False

    def fill(self, out: Counts) -> bool:
        try:
            return len(self.read(len(out), out=out)) == len(out)
        except soundfile.LibsndfileError:
            return False

    def pass_over(self, frames: int) -> None:
        spare = np.empty((_SMALLEST_BLOCK, self.channels), np.float32)
        while frames > 0 and self.fill(spare[:frames]):
            frames -= len(spare)


class Track:
    """One track of an open file, in counts of which ``full_count`` are full scale."""

    def __init__(self, stream: IO[bytes], header: Header, track: int, full_count: int) -> None:
        self._stream, self._header, self._track, self._full_count = stream, header, track, full_count
        self._decoder: _Decoder | None = None

    def close(self) -> None:
        if self._decoder is not None:
            self._decoder.close()
            self._decoder = None

    def read(self, first: int, out: Counts) -> bool:
        """Fill ``out`` from frame ``first`` on, and tell whether all could be read. The rest is NaN."""
        if self._header.offset is None:
            return self._read_coded(first, out, _BLOCK_BYTES // 4 // self._header.tracks)
        width, kind = _PLAIN[self._header.encoding]
        frame_bytes, spare = width * self._header.tracks, np.dtype(kind).itemsize - width
        block = _BLOCK_BYTES // frame_bytes
        raw = np.zeros(spare + block * frame_bytes, np.uint8)
        # A 24-bit sample is taken with the byte before it, which the shift then drops.
        values = np.ndarray(block, kind, raw.data, self._track * width, (frame_bytes,))
        scale = np.float32(self._full_count / (1 if "f" in kind else self._header.full_count))
        self._stream.seek(self._header.offset + first * frame_bytes)
        for at in range(0, len(out), block):
            part = out[at : at + block]
            count = self._stream.readinto(raw[spare:][: len(part) * frame_bytes]) // frame_bytes  # type: ignore[attr-defined]
            part[:count] = values[:count] >> 8 if spare else values[:count]
            if width == 1:  # unsigned, and scaled like 16 bits
                part[:count] = (part[:count] - 128) * 256
            if scale != 1:
                part[:count] *= scale
            if count < len(part):
                out[at + count :] = np.nan
                return False
        return True

    def _read_coded(self, first: int, out: Counts, block: int) -> bool:
        """A block that fails is tried in smaller ones, so that damage costs little more than it spoils."""
        whole = True
        for at in range(0, len(out), block):
            part = out[at : at + block]
            frames = np.empty((len(part), self._header.tracks), np.float32)
            if self._decode(first + at, frames):
                np.multiply(frames[:, self._track], self._full_count, out=part)
            elif len(part) > _SMALLEST_BLOCK:
                whole &= self._read_coded(first + at, part, len(part) // 8 + 1)
            else:
                part[:], whole = np.nan, False
        return whole

    def _decode(self, first: int, out: Counts) -> bool:
        with suppress(soundfile.LibsndfileError):
            if self._decoder is None or self._decoder.tell() != first:
                self.close()
                unfinished = self._header.unfinished
                self._decoder = _Decoder(_View(self._stream, 0) if unfinished else self._stream)
                (self._decoder.pass_over if unfinished else self._decoder.seek)(first)
            if self._decoder.tell() == first and self._decoder.fill(out):
                return True
        self.close()
        return False
