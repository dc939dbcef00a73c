"""Rules that hold across the source."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import hooke

SOURCE = Path(hooke.__file__).parent


def test_only_documented_modules_are_public():
    public = {p.relative_to(SOURCE).as_posix() for p in SOURCE.rglob("*.py") if p.name[0] != "_"}
    assert public == {"conventions.py", "penalties.py", "theory.py"}


def test_every_public_class_and_function_has_an_example():
    modules = hooke, hooke.plots, hooke.theory
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    documented = {n: inspect.getdoc(own) for n, own in public.items() if callable(own)}
    assert [name for name, text in documented.items() if ">>>" not in text] == []


def test_public_signatures_can_be_inspected():
    """An annotation that names a type imported only for checking would raise NameError."""
    pytest.importorskip("hooke.torch")

    modules = hooke, hooke.plots, hooke.theory, hooke.torch
    public = [getattr(module, name) for module in modules for name in module.__all__]
    methods = [
        method
        for own in filter(inspect.isclass, public)
        for name, method in inspect.getmembers(own, inspect.isfunction)
        if name[0] != "_"
    ]
    failed = set()
    for function in filter(callable, public + methods):
        try:
            inspect.signature(function)
        except NameError:
            failed.add(function.__qualname__)
        except ValueError:  # a warning class has no signature
            pass
    assert not failed


def test_submodules_load_on_first_use():
    code = "import sys, hooke; hooke.conventions.CONVENTIONS; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
