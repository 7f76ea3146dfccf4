"""The glue on an integration page, so that a scenario runs it as it is written."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

PAGES = Path(__file__).parent.parent.parent / "docs" / "integrations"


def glue(page, **my_agent):
    """The page's `chat`, around these stand-ins for what it imports from the reader's code."""
    code = re.search(r"```python\n(.*?)```", (PAGES / page).read_text("utf-8"), re.DOTALL)[1]
    sys.modules["my_agent"], names = SimpleNamespace(**my_agent), {}
    exec(code, names)
    return names["chat"]
