"""Numbers that print as their file spelled them: `1.10` and `007` are not `1.1` and `7`."""

from typing import Self


class Written:
    text: str

    def __new__(cls, text: str, value: float | None = None) -> Self:
        number = super().__new__(cls, text if value is None else value)  # type: ignore[call-arg]
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


class WrittenNumber(Written, float): ...


class WrittenInteger(Written, int): ...
