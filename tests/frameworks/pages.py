"""The glue on an integration page, so that a scenario runs it as it is written."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

PAGES = Path(__file__).parent.parent.parent / "docs" / "integrations"


def glue(page, function="chat", **my_agent):
    """The page's function, around these stand-ins for what it imports from the reader's code."""
    blocks = re.findall(r"```python\n(.*?)```", (PAGES / page).read_text("utf-8"), re.DOTALL)
    sys.modules["my_agent"], names = SimpleNamespace(**my_agent), {}
    exec("\n".join(blocks), names)
    return names[function]
