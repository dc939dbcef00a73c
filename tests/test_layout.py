"""Rules that hold across the source."""

import inspect
import subprocess
import sys
from pathlib import Path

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


def test_submodules_load_on_first_use():
    code = "import sys, hooke; hooke.conventions.CONVENTIONS; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
