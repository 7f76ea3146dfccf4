"""Arguments that several commands take."""

from typing import Annotated

from typer import Argument

Reference = Annotated[str, Argument(metavar="RUN", help="An id or its start, a name, or latest.")]
