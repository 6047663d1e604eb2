"""Plain data between the program and the judge.

Decoding builds only the standard types below, so none of the sender's behaviour comes with a value.
An instance of a subclass arrives as its base type, and any other object as a number that stands
for it. `pickle` and `marshal` are not safe on hostile input, and `json` loses the types.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MARK = b"\xc0\x7a\x11\xed"  # tells a message from stray writes
_SIZE_BYTES = 4
_HEAD_BYTES = 1 + _SIZE_BYTES
_REFERENCE = b"@"


def _int_bytes(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)


# tag: (type, to bytes, from bytes)
_ATOMS: dict[bytes, tuple[type, Callable[[Any], bytes], Callable[[bytes], object]]] = {
    b"0": (type(None), lambda _: b"", lambda _: None),
    b"?": (bool, lambda truth: b"1" * truth, bool),
    b"i": (int, _int_bytes, lambda raw: int.from_bytes(raw, signed=True)),
    b"f": (float, lambda x: x.hex().encode(), lambda raw: float.fromhex(raw.decode())),
    b"s": (
        str,
        lambda text: text.encode(errors="surrogatepass"),
        lambda raw: raw.decode(errors="surrogatepass"),
    ),
    b"b": (bytes, bytes, bytes),
    b"B": (bytearray, bytes, bytearray),
}
_ITEMS = (list, lambda kind, parts: kind(parts))
_PAIRS = (lambda mapping: list(mapping.items()), lambda kind, parts: kind(dict(parts)))


def _fields(*names: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda value: [getattr(value, n) for n in names], lambda kind, parts: kind(*parts)


# tag: (module, type, to parts, from the type and parts). Subclasses come before their bases.
_COMPOUNDS: dict[bytes, tuple[str, str, Callable[..., Any], Callable[..., Any]]] = {
    b"[": ("builtins", "list", *_ITEMS),
    b"(": ("builtins", "tuple", *_ITEMS),
    b"S": ("builtins", "set", *_ITEMS),
    b"F": ("builtins", "frozenset", *_ITEMS),
    b"C": ("collections", "Counter", *_PAIRS),
    b"O": ("collections", "OrderedDict", *_PAIRS),
    b"{": ("builtins", "dict", *_PAIRS),
    b"Q": ("collections", "deque", *_ITEMS),
    b"j": ("builtins", "complex", *_fields("real", "imag")),
    b"r": ("builtins", "range", *_fields("start", "stop", "step")),
    b"/": ("fractions", "Fraction", *_fields("numerator", "denominator")),
    b"D": ("decimal", "Decimal", lambda number: [str(number)], lambda kind, parts: kind(*parts)),
}


class Channel:
    """One side's two pipes. `refer` and `resolve` turn other objects into numbers, and back."""

    def __init__(
        self, ends: tuple[int, int], refer: Callable[[Any], int], resolve: Callable[[int], object]
    ) -> None:
        self._incoming, self._outgoing = os.fdopen(ends[0], "rb"), os.fdopen(ends[1], "wb")
        self._refer, self._resolve = refer, resolve

    def send(self, value: object) -> None:
        body = bytearray()
        self._encode(value, body)
        self._outgoing.write(_MARK + len(body).to_bytes(_SIZE_BYTES) + body)
        self._outgoing.flush()

    def receive(self) -> Any:
        """Raises EOFError if the other side has ended, and any other error on nonsense."""
        if self._read(len(_MARK)) != _MARK:
            raise ValueError("not a message")
        body = self._read(int.from_bytes(self._read(_SIZE_BYTES)))
        return self._decode(body, 0)[0]

    def _read(self, size: int) -> bytes:
        if len(raw := self._incoming.read(size)) < size:
            raise EOFError
        return raw

    def _encode(self, value: object, body: bytearray) -> None:
        for tag, (kind, to_bytes, _) in _ATOMS.items():
            if isinstance(value, kind):
                raw = to_bytes(value)
                body += tag + len(raw).to_bytes(_SIZE_BYTES) + raw
                return
        for tag, (module, name, to_parts, _) in _COMPOUNDS.items():
            if isinstance(value, getattr(sys.modules.get(module), name, ())):
                parts = to_parts(value)
                body += tag + len(parts).to_bytes(_SIZE_BYTES)
                for part in parts:
                    self._encode(part, body)
                return
        body += _REFERENCE + self._refer(value).to_bytes(_SIZE_BYTES)

    def _decode(self, body: bytes, at: int) -> tuple[object, int]:
        """The value that starts at a position, and the position after it."""
        tag, size = body[at : at + 1], int.from_bytes(body[at + 1 : at + _HEAD_BYTES])
        at += _HEAD_BYTES
        if tag in _ATOMS:
            return _ATOMS[tag][2](body[at : at + size]), at + size
        if tag == _REFERENCE:
            return self._resolve(size), at
        module, name, _, from_parts = _COMPOUNDS[tag]
        parts = []
        for _position in range(size):
            part, at = self._decode(body, at)
            parts.append(part)
        return from_parts(getattr(__import__(module), name), parts), at
