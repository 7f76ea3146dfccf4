"""CPU time and memory to read each import format, at one size and at ten times that.

python -m benchmarks.importing [--records 1000]
"""

import argparse
import gzip
import json
import tempfile
import time
import tracemalloc
from pathlib import Path

from spanjury_collector.otlp.files import read_requests

EXPORTS = Path(__file__).parents[1] / "tests/collector/exports"
TURN = [{"role": "user", "content": "Again?"}, {"role": "assistant", "content": "Yes. " * 40}]


def files(records: int) -> dict[str, str]:
    """Each format's text, with about this many records."""
    rows = gzip.decompress((EXPORTS / "stock-phoenix-df.jsonl.gz").read_bytes()).decode()
    return {
        **{path.stem[5:]: path.read_text() * records for path in sorted(EXPORTS.glob("bike-*"))},
        "phoenix": rows * (records // rows.count("\n")),
        "transcripts": f"{json.dumps({'messages': TURN * 5})}\n" * records,
        "one long transcript": json.dumps({"messages": TURN * records}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1000)
    least = parser.parse_args().records
    print(f"{'Format':<22}{'Records':>9}{'File MB':>9}{'OTLP MB':>9}{'CPU s':>8}{'Peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.jsonl")
        for records in (least, 10 * least):
            for name, text in files(records).items():
                path.write_text(text)
                began = time.process_time()
                size = sum(len(request) for _, request in read_requests(path))
                seconds = time.process_time() - began
                tracemalloc.start()  # in a pass of its own, since it slows every allocation
                sum(1 for _ in read_requests(path))
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                sizes = f"{len(text) / 1e6:>9.1f}{size / 1e6:>9.1f}"
                print(f"{name:<22}{records:>9,}{sizes}{seconds:>8.2f}{peak / 1e6:>9.0f}")


if __name__ == "__main__":
    main()
