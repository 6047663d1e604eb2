"""What a model is told about its program, in words that are the same on every run."""

import re

from cotrain.config.sandbox import Sandbox
from cotrain.sandbox.process import Guest, Limit

LINE_CHARACTERS = 300
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]{6,}")


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("0x...", text)


def one_line(text: str) -> str:
    line = " ".join(part.strip() for part in without_addresses(text).strip().splitlines())
    return line if len(line) <= LINE_CHARACTERS else f"{line[: LINE_CHARACTERS - 3]}..."


def limit_note(limit: Limit, settings: Sandbox) -> str:
    return {
        "timeout": f"exceeded the time limit of {settings.seconds:g} s",
        "memory": f"exceeded the memory limit of {settings.memory_mb} MB",
        "output": f"exceeded the output limit of {settings.output_kb} KB",
    }[limit]


def ending(program: Guest) -> str:
    if program.signal_number:
        return f"the program was ended by signal {program.signal_number}"
    return f"the program exited with status {program.process.returncode}"
