"""Every benchmark but memory.py in turn, as Markdown: python benchmarks/all.py DATA"""

import subprocess
import sys
import time
from pathlib import Path

SCRIPTS = [
    "tables",
    "command_line",
    "linear",
    "pytorch",
    "intervals",
    "serving",
    "reliability",
    "networks",
    "penalties",
    "lab",
    "scale",
]

if __name__ == "__main__":
    failed = []
    for name in SCRIPTS:
        print(f"\n## {name}", flush=True)
        command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *sys.argv[1:]]
        start = time.monotonic()
        if subprocess.run(command).returncode:  # the others still run, as the whole takes long
            failed.append(name)
        print(f"\n{name} took {(time.monotonic() - start) / 60:.1f} minutes.", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
