"""Which choice an answer means. One cell can rarely say, so its whole column is consulted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from string import ascii_uppercase as LETTERS

from cotrain.data.choice_cells import Choices
from cotrain.data.solutions import tidy_numbers
from cotrain.errors import UserError

LETTER_AND_TEXT = re.compile(
    r"(?:(?:option|choice)[ _]?)?\(?([A-Z])(?:\)?\.?|(?:\)|[.:]\s)\s*(\S.*))",
    re.IGNORECASE | re.DOTALL,
)
INTEGER = re.compile(r"([0-9]{1,2})(?:\.0+)?")  # pandas writes 2.0 in a column that has gaps


class Reading(Enum):
    LABEL = "as a label"
    TEXT = "as a choice's text"
    FROM_0 = "counting from 0"
    FROM_1 = "counting from 1"


COUNTS = {Reading.FROM_0: 0, Reading.FROM_1: 1}


class Key:
    """A column of answers. It is read in the ways that fit all its rows, if there are any.

    Of those, the first that is `usual` for a column of this name excludes the others.
    """

    def __init__(
        self, column: str, rows: Iterable[tuple[str, Choices]], usual: Iterable[Reading]
    ) -> None:
        self.column = column
        # An answer that means nothing is an error of its own row, and no evidence about others.
        found = [meanings for row in rows if (meanings := _meanings(*row))]
        fits = Counter(reading for meanings in found for reading in meanings)
        most = max(fits.values(), default=0)
        self.readings = {reading for reading in fits if fits[reading] == most}
        # People mix letters and texts. A number that does not count like the others is a fault.
        self._is_mixed = most < len(found) and not self.readings & COUNTS.keys()
        if self._is_mixed:
            self.readings = set(Reading)
        elif settled := [reading for reading in usual if reading in self.readings]:
            self.readings = {settled[0]}

    def position(self, answer: str, choices: Choices) -> int:
        possible = _meanings(answer, choices)
        meanings = {way: place for way, place in possible.items() if way in self.readings}
        subject = f"the answer '{answer[:60]}' in '{self.column}'"
        if not possible:
            raise UserError(
                f"{subject} is none of the {len(choices.texts)} choices; give a letter or a "
                "choice's text, or rename the columns of choices if they hold something else"
            )
        if not meanings or (self._is_mixed and meanings.keys() <= COUNTS.keys()):
            raise UserError(f"{subject} is not written like the other answers; write letters")
        if len(set(meanings.values())) > 1:
            ways = " or ".join(f"{LETTERS[at]} ({way.value})" for way, at in meanings.items())
            advice = "write letters in a column 'answer_key', or count from 0 in 'answer_index'"
            raise UserError(f"{subject} could mean {ways}; {advice}")
        return next(iter(meanings.values()))


def _meanings(answer: str, choices: Choices) -> dict[Reading, int]:
    places = {Reading.LABEL: _by_label(answer, choices), Reading.TEXT: _by_text(answer, choices)}
    if (number := INTEGER.fullmatch(answer)) and not any(map(str.isdigit, choices.labels)):
        places |= {reading: int(number[1]) - first for reading, first in COUNTS.items()}
    size = len(choices.texts)
    return {way: place for way, place in places.items() if place is not None and 0 <= place < size}


def _by_label(answer: str, choices: Choices) -> int | None:
    if (label := tidy_numbers(answer).upper()) in choices.labels:
        return choices.labels.index(label)
    letters = choices.labels if any(map(str.isalpha, choices.labels)) else tuple(LETTERS)
    match = LETTER_AND_TEXT.fullmatch(answer)
    if not match or match[1].upper() not in letters:
        return None
    place = letters.index(match[1].upper())
    return place if not match[2] or _by_text(match[2], choices) == place else None


def _by_text(answer: str, choices: Choices) -> int | None:
    if answer in choices.texts:
        return choices.texts.index(answer)
    places = [at for at, text in enumerate(choices.texts) if _loose(text) == _loose(answer)]
    return places[0] if len(places) == 1 else None


def _loose(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", tidy_numbers(text)).casefold().split())
