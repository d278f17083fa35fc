"""Messages as bytes, and the limits on them."""

from functools import cache
from typing import TypeVar

import msgspec

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.base import Message, RawMessage

M = TypeVar("M", bound=Message)

MAX_BYTES = 1_000_000
"""This leaves room for a key and headers within the 1 MiB that a broker takes by default."""
MAX_DEPTH = 32

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_encode_json = msgspec.json.Encoder().encode


def encode(message: Message) -> bytes:
    data = message.data if isinstance(message, RawMessage) else _encode_json(message)
    check_size(data)
    return data


def decode(kind: type[M], data: bytes | None, key: str = "") -> M:
    """Decode a message, or raise ``InputError`` with the reason. Only a raw message needs its ``key``."""
    if not data:
        raise InputError("the message is empty")
    check_size(data)
    if issubclass(kind, RawMessage):
        return kind(data=data, **{kind.key_field: key})  # type: ignore[arg-type]
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH:
        _check_depth(data)
    try:
        message: M = _decoder(kind).decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"not a {kind.topic} message: {error}") from None
    return message


def check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise InputError(f"the message has {len(data):,} bytes, and the limit is {MAX_BYTES:,}")


def _check_depth(data: bytes) -> None:
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    depth = 0
    for bracket in b"".join(unescaped.split(b'"')[::2]).translate(None, _NOT_BRACKETS):
        depth += 1 if bracket in b"[{" else -1
        if depth > MAX_DEPTH:
            raise InputError(f"the message is nested more than {MAX_DEPTH} levels deep")


@cache
def _decoder(kind: type[Message]) -> msgspec.json.Decoder:
    return msgspec.json.Decoder(kind)
