"""Settings for a short-lived process that is all Hooke's own. The library never uses them."""

import gc


def tune_memory() -> None:
    # Collecting garbage among the libraries' many objects would take a fifth of a small job's time.
    gc.set_threshold(2_000_000, 100)
    # Once it has freed a block this large, glibc reuses smaller ones. Otherwise it would return
    # each temporary array to the system, and page faults would take a tenth of the time.
    bytes(31 << 20)
