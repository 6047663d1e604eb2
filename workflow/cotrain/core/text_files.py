"""From the bytes of a text file to its text, whole or line by line."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from cotrain.core import limits
from cotrain.errors import UserError

logger = logging.getLogger(__name__)

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
MARK = "\ufeff"  # joined files have one at the start of each part
END_OF_FILE = "\x1a"  # as DOS tools write it


class TextFile:
    """Each method reads the stream from its start, so use one at a time."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name, self._stream = name, stream
        self.encoding = _encoding(stream)
        if self.encoding == "cp1252":
            logger.warning("%s is not UTF-8, so it is read as Windows-1252", name)

    def read(self) -> str:
        with self._reader() as reader:
            try:
                text = reader.read()
            except UnicodeDecodeError as error:
                raise self._undecodable(error, 1) from None
        return re.sub(f"(?m)^{MARK}+", "", text).removesuffix(END_OF_FILE)

    def start(self) -> str:
        """Enough to tell the format, from the first visible character on."""
        with self._reader("replace") as reader:
            return reader.read(limits.TEXT_CHARACTERS).replace(MARK, "").lstrip()

    def lines(self) -> Iterator[str]:
        """With their own line ends."""
        number = 1
        with self._reader() as reader:
            try:
                while line := reader.readline(limits.TEXT_CHARACTERS + 1):
                    if len(line) > limits.TEXT_CHARACTERS:
                        raise UserError(f"{self.name}, line {number}: it {limits.TOO_LONG}")
                    yield line.lstrip(MARK).removesuffix(END_OF_FILE)
                    number += 1
            except UnicodeDecodeError as error:
                raise self._undecodable(error, number) from None

    @contextmanager
    def _reader(self, errors: str = "strict") -> Iterator[IO[str]]:
        self._stream.seek(0)
        reader = io.TextIOWrapper(self._stream, self.encoding, errors, newline="")
        try:
            yield reader
        finally:
            if not reader.closed:
                reader.detach()  # or it would close the stream

    def _undecodable(self, error: UnicodeDecodeError, line: int) -> UserError:
        """The error holds the block that was being decoded, which starts in `line`."""
        line += error.object[: error.start].decode(self.encoding, "replace").count("\n")
        return UserError(
            f"{self.name}, line {line}: this is not valid {self.encoding} text; "
            "save the file as UTF-8"
        )


def _encoding(stream: IO[bytes]) -> str:
    stream.seek(0)
    start = stream.read(4)
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    if b"\0" in start[:2]:
        return "utf-16-le" if start[0] else "utf-16-be"
    stream.seek(0)
    decoder, is_ascii = codecs.getincrementaldecoder("utf-8")("ignore"), True
    for block in iter(partial(stream.read, limits.MIB), b""):
        # Accents that are valid UTF-8 hardly occur by chance: such a file is UTF-8, if damaged.
        if not decoder.decode(block).isascii():
            return "utf-8"
        is_ascii &= block.isascii()
    return "utf-8" if is_ascii else "cp1252"
