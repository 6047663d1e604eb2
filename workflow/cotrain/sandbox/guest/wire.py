"""Calls between the program and the judge, which carry plain data.

Decoding builds only the standard types below, so none of the sender's behaviour comes with a value.
An instance of a subclass arrives as its base type, and any other object as a number that stands
for it. `pickle` and `marshal` are not safe on hostile input, and `json` loses the types.

A reply also says how the call changed the containers in its request, and the caller's own
containers are changed to match.
"""

from __future__ import annotations

import builtins
import os
import sys
from _operator import is_  # `operator` is slower to import

from cotrain.sandbox.guest.start import describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

DEEPEST = 10_000  # levels of nesting. A far deeper tuple would crash whoever hashes it.

_MARK = b"\xc0\x7a\x11\xed"  # tells a message from stray writes
_REQUEST, _REPLY = b">", b"<"
_SIZE_BYTES = 4
_HEAD_BYTES = 1 + _SIZE_BYTES
# These tags precede the number of an object that the sender has, of one that the receiver has,
# and of a container that has come earlier in this call.
_SENDERS, _RECEIVERS, _REPEATED = b"@", b"&", b"#"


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
}
_ITEMS = (list, lambda kind, parts: kind(parts))


def _fields(*names: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda value: [getattr(value, n) for n in names], lambda kind, parts: kind(*parts)


# tag: (module, type, to parts, from the type and parts)
_COMPOUNDS: dict[bytes, tuple[str, str, Callable[..., Any], Callable[..., Any]]] = {
    b"(": ("builtins", "tuple", *_ITEMS),
    b"F": ("builtins", "frozenset", *_ITEMS),
    b"j": ("builtins", "complex", *_fields("real", "imag")),
    b"r": ("builtins", "range", *_fields("start", "stop", "step")),
    b":": ("builtins", "slice", *_fields("start", "stop", "step")),
    b"/": ("fractions", "Fraction", *_fields("numerator", "denominator")),
    b"D": ("decimal", "Decimal", lambda number: [str(number)], lambda kind, parts: kind(*parts)),
}
# tag: (module, type), for those that can be changed in place. Subclasses come before their bases.
_CONTAINERS = {
    b"[": ("builtins", "list"),
    b"S": ("builtins", "set"),
    b"B": ("builtins", "bytearray"),
    b"C": ("collections", "Counter"),
    b"O": ("collections", "OrderedDict"),
    b"{": ("builtins", "dict"),
    b"Q": ("collections", "deque"),
}


def _contents(container: Any) -> list[Any]:
    """Return a container's items, or its keys and values in turn."""
    if isinstance(container, dict):
        return [part for pair in container.items() for part in pair]
    return [bytes(container)] if isinstance(container, bytearray) else list(container)


def _refill(container: Any, contents: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(contents[::2], contents[1::2], strict=True):
            container[key] = value
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(b"".join(contents) if isinstance(container, bytearray) else contents)


def _differs(before: list[Any], now: list[Any]) -> bool:
    return len(before) != len(now) or not all(map(is_, before, now))


class _Numbered:
    """Objects that are numbered from 0 as they come, and told apart by identity."""

    def __init__(self, objects: list[Any]) -> None:
        self.objects = list(objects)
        self.numbers = {id(value): number for number, value in enumerate(objects)}

    def add(self, value: object) -> int:
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self.numbers[id(value)]


class Channel:
    """One side's two pipes. A subclass says what the other side may do with this side's objects."""

    def __init__(self, ends: tuple[int, int]) -> None:
        self._incoming, self._outgoing = os.fdopen(ends[0], "rb"), os.fdopen(ends[1], "wb")
        self._lent = _Numbered([])
        self._stand_ins: dict[int, object] = {}  # by the other side's number
        self._their_numbers: dict[int, int] = {}  # by the identity of a stand-in

    def perform(self, operation: str, operands: tuple[Any, ...]) -> object:
        """Carry out a request from the other side."""
        raise NotImplementedError

    def label(self, value: object) -> str:
        """Describe an object that stays on this side, for the other side's `stand_in`."""
        raise NotImplementedError

    def stand_in(self, label: str) -> object:
        """Make what takes the place of an object that stays on the other side."""
        raise NotImplementedError

    def request(self, operation: str, operands: tuple[object, ...]) -> list[Any]:
        """Send a request, and return the containers in it."""
        return self._send(_REQUEST, (operation, operands), [])

    def reply(self, sent: list[Any]) -> Any:
        """Answer the other side's requests until the reply comes, and update what was `sent`.

        Raises EOFError if the other side has ended, and any other error on nonsense.
        """
        while True:
            if self._read(len(_MARK)) != _MARK:
                raise ValueError("not a message")
            kind = self._read(len(_REPLY))
            body = self._read(int.from_bytes(self._read(_SIZE_BYTES)))
            containers = list(sent) if kind == _REPLY else []
            message = _with_room(self._decode, body, 0, containers)[0]
            if kind == _REPLY:
                outcome, changes = message
                for place, contents in changes:
                    _refill(sent[place], contents)
                return outcome
            operation, operands = message
            self._answer(operation, operands, containers)

    def _answer(self, operation: str, operands: tuple[Any, ...], given: list[Any]) -> None:
        before = list(map(_contents, given))

        def send(kind: str, value: object) -> None:
            now = enumerate(map(_contents, given))
            changes = tuple((place, tuple(c)) for place, c in now if _differs(before[place], c))
            self._send(_REPLY, ((kind, value), changes), given)

        try:
            send("returned", self.perform(operation, operands))
        except MemoryError:
            raise
        except BaseException as error:
            standard = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
            send("raised", (standard.__name__, describe(error)))

    def _send(self, kind: bytes, value: object, known: list[Any]) -> list[Any]:
        body, containers = bytearray(), _Numbered(known)
        _with_room(self._encode, value, body, containers)
        try:
            self._outgoing.write(_MARK + kind + len(body).to_bytes(_SIZE_BYTES) + body)
            self._outgoing.flush()
        except BrokenPipeError:
            pass  # what it wrote before it ended is read all the same, so that timing cannot matter
        return containers.objects

    def _read(self, size: int) -> bytes:
        if len(raw := self._incoming.read(size)) < size:
            raise EOFError
        return raw

    def _encode(self, value: object, body: bytearray, containers: _Numbered) -> None:
        for tag, (kind, to_bytes, _) in _ATOMS.items():
            if isinstance(value, kind):
                raw = to_bytes(value)
                body += tag + len(raw).to_bytes(_SIZE_BYTES) + raw
                return
        if id(value) in containers.numbers:
            body += _REPEATED + containers.numbers[id(value)].to_bytes(_SIZE_BYTES)
            return
        if id(value) in self._their_numbers:
            body += _RECEIVERS + self._their_numbers[id(value)].to_bytes(_SIZE_BYTES)
            return
        if tag := _tag_of(value, _CONTAINERS):
            containers.add(value)
            size = len(parts := _contents(value))
        elif tag := _tag_of(value, _COMPOUNDS):
            size = len(parts := _COMPOUNDS[tag][2](value))
        else:
            tag, parts, size = _SENDERS, [self.label(value)], self._lent.add(value)
        body += tag + size.to_bytes(_SIZE_BYTES)
        for part in parts:
            self._encode(part, body, containers)

    def _decode(self, body: bytes, at: int, containers: list[Any]) -> tuple[object, int]:
        """Return the value that starts at a position, and the position after it."""
        tag, size = body[at : at + 1], int.from_bytes(body[at + 1 : at + _HEAD_BYTES])
        at += _HEAD_BYTES
        if tag in _ATOMS:
            return _ATOMS[tag][2](body[at : at + size]), at + size
        if tag == _REPEATED:
            return containers[size], at
        if tag == _RECEIVERS:
            return self._lent.objects[size], at
        if tag == _SENDERS:
            label, at = self._decode(body, at, containers)
            if size not in self._stand_ins:
                self._stand_ins[size] = self.stand_in(str(label))
                self._their_numbers[id(self._stand_ins[size])] = size
            return self._stand_ins[size], at
        module, name = _CONTAINERS.get(tag) or _COMPOUNDS[tag][:2]
        kind, parts = getattr(__import__(module), name), []
        if tag in _CONTAINERS:
            containers.append(container := kind())  # now, since it may hold itself
        for _position in range(size):
            part, at = self._decode(body, at, containers)
            parts.append(part)
        if tag in _CONTAINERS:
            _refill(container, parts)
            return container, at
        return _COMPOUNDS[tag][3](kind, parts), at


def _tag_of(value: object, types: dict[bytes, Any]) -> bytes:
    for tag, (module, name, *_) in types.items():
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            return tag
    return b""


def _with_room(recursive: Callable[..., Any], *arguments: object) -> Any:
    """Call a function that may recurse `DEEPEST` levels beyond the present limit."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(min(limit + DEEPEST, 2**31 - 1))
    try:
        return recursive(*arguments)
    finally:
        sys.setrecursionlimit(limit)


def rebuilt_error(operation: str, standard_name: str, description: str) -> Exception | None:
    """Return the other side's error as a standard one, or None for such as SystemExit."""
    kind = getattr(builtins, standard_name, None)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        return None
    # A stray StopIteration would end a test's loop early, and so skip its checks.
    if kind is ExceptionGroup or (kind is StopIteration and operation != "next"):
        kind = RuntimeError
    error: Exception = kind.__new__(kind)
    error.args = (str(description).partition(": ")[2],)
    vars(error)["description"] = str(description)
    return error
