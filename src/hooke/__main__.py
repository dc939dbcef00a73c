"""``python -m hooke``."""

from hooke.cli import run

if __name__ == "__main__":
    run()
