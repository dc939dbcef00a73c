"""``python -m hooke``."""

from hooke.cli import main

if __name__ == "__main__":
    main()
