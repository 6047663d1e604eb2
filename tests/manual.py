"""The code blocks of the docs, so that tests run what readers copy."""

import re

from studies import ROOT


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text())
