"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Reference = Annotated[str, Argument(metavar="RUN", help="An id or its start, a name, or latest.")]
Cassette = Annotated[
    Path | None, Option(help="Answer the model calls from this file, and send none.")
]
RecordFlag = Annotated[
    bool, Option("--record", help="Send the calls that the cassette lacks, and add them.")
]
