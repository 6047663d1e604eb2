"""From the bytes of a text file to its text."""

import codecs
import logging
import re

from cotrain.errors import UserError

logger = logging.getLogger(__name__)

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def decode(content: bytes, name: str) -> str:
    encoding = _encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UserError(
            f"{name}, line {line}: this is not valid {encoding} text; save the file as UTF-8"
        ) from None
    if encoding == "cp1252":
        logger.warning("%s is not UTF-8, so it is read as Windows-1252", name)
    # Joined files have a mark at the start of each part, and DOS tools end a file with Ctrl-Z.
    return re.sub("(?m)^\ufeff+", "", text).removesuffix("\x1a")


def _encoding(content: bytes) -> str:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    if b"\0" in content[:2]:
        return "utf-16-le" if content[0] else "utf-16-be"
    # Accents that are valid UTF-8 hardly occur by chance: such a file is UTF-8, even if damaged.
    if content.isascii() or not content.decode("utf-8", "ignore").isascii():
        return "utf-8"
    return "cp1252"
