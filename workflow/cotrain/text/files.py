"""Read a text file strictly, whole or line by line. Its encoding is never guessed."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from typing import IO

from cotrain.errors import UserError
from cotrain.text import limits

MARK = "\ufeff"  # joined files have a byte-order mark at the start of each part
END_OF_FILE = "\x1a"  # as DOS tools write it
# Decoders read ahead, so their own error does not tell the line. No valid text has this character.
INVALID = "\udcff"
codecs.register_error("cotrain.mark", lambda error: (INVALID, error.end))


def not_in_encoding(encoding: str) -> str:
    return (
        f"this is not text in the encoding {encoding}; save the file as UTF-8, or name a data "
        "file's encoding, such as cp1252, with the setting `encoding` or the flag --encoding"
    )


class TextFile:
    """Text in `encoding`, or else in UTF-16 if it has that byte-order mark, or else in UTF-8.

    Each method reads the stream from its start, so use one at a time.
    """

    def __init__(self, stream: IO[bytes], name: str, encoding: str | None = None) -> None:
        self.name, self._stream = name, stream
        stream.seek(0)
        is_utf16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        self.encoding = encoding or ("utf-16" if is_utf16 else "utf-8")

    def lines(self) -> Iterator[str]:
        """Yield the lines with their own line ends."""
        return self._lines(limits.TEXT_CHARACTERS, refuse_longer=True)

    def start(self) -> str:
        """Return the first two lines that are not blank, or the start of a very long one."""
        filled = filter(str.strip, self._lines(limits.TEXT_CHARACTERS))
        return next(filled, "").lstrip() + next(filled, "")

    def read(self) -> str:
        """Return the whole text. Its lines are measured first, which takes no memory."""
        self._stream.seek(0)
        number, length = 1, 0
        for block in iter(partial(self._stream.read, limits.MIB), b""):
            number += block.count(b"\n")
            length = 0 if b"\n" in block else length + len(block)
            limits.check_size(length, limits.DOCUMENT_LINE_BYTES, f"{self.name}, line {number}")
        return "".join(self._lines(limits.DOCUMENT_LINE_BYTES))

    def _lines(self, limit: int, refuse_longer: bool = False) -> Iterator[str]:
        self._stream.seek(0)
        reader = io.TextIOWrapper(self._stream, self.encoding, "cotrain.mark", newline="")
        number = 1
        try:
            for number, line in enumerate(iter(partial(reader.readline, limit + 1), ""), 1):
                # ASCII that is stored as UTF-16 or UTF-32 is valid UTF-8, but for its zeros.
                if INVALID in line or (number <= 2 and "\0" in line[:2]):
                    raise UnicodeError
                if refuse_longer and len(line) > limit:
                    raise UserError(f"{self.name}, line {number}: it {limits.TOO_LONG}")
                yield line.lstrip(MARK).removesuffix(END_OF_FILE)
        except UnicodeError:
            fault = not_in_encoding(self.encoding)
            raise UserError(f"{self.name}, line {number}: {fault}") from None
        finally:
            if not reader.closed:
                reader.detach()  # or it would close the stream
