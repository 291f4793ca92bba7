"""The reader's file and plan, just as the docs give them."""

import re

from paperlib.files import HOME


def example(language):
    return re.search(f"```{language}\n(.*?)```", (HOME / "docs/test-bench.md").read_text(), re.DOTALL)[1]
