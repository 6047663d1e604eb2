"""Let every command take a flag's values in both ways: after one flag, or each after its own.

Snakemake would keep only the last of several flags, and typer takes one value for each.
"""

import re
from collections.abc import Sequence

# Each flag, and what its further values look like, unlike the command's other arguments.
LISTS = {"--config": r"[^-].*=.*", "--configfile": r"[^-].*\.ya?ml"}
ALIASES = {"-C": "--config", "--configfiles": "--configfile"}


def with_lists_in_one_form(arguments: Sequence[str]) -> list[str]:
    others: list[str] = []
    values: dict[str, list[str]] = {flag: [] for flag in LISTS}
    flag, is_first = "", False
    is_for_snakemake = arguments[:1] in (["run"], ["rerun"])
    patterns = LISTS | ({"--configfile": "[^-].*"} if is_for_snakemake else {})  # as it reads them
    for word in arguments:
        name, equals, value = word.partition("=")
        if (name := ALIASES.get(name, name)) in LISTS:
            flag, is_first = name, not equals
            values[flag] += [value] * bool(equals)
        elif flag and (is_first or re.fullmatch(patterns[flag], word, re.DOTALL)):
            values[flag].append(word)
            is_first = False
        else:
            others.append(word)
            flag = ""
    for flag, own in values.items():
        if is_for_snakemake:
            others += [flag, *own] * bool(own)
        else:
            others += [f"{flag}={value}" for value in own]
    return others
