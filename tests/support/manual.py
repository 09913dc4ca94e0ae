"""The examples in docs/, so that tests run the very text that people read."""

import re

from tests.support.deployed import ROOT


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
