"""Every benchmark in turn, as Markdown: python benchmarks/all.py DATA"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = (
    *(
        "tables",
        "reliability",
        "intervals",
        "networks",
        "penalties",
        "linear",
        "command_line",
        "serving",
    ),
    *("pytorch", "lab", "scale"),
)

if __name__ == "__main__":
    for name in SCRIPTS:
        print(f"\n## {name}", flush=True)
        subprocess.run(
            [sys.executable, Path(__file__).with_name(f"{name}.py"), *sys.argv[1:]], check=True
        )
