"""Every example in the manual runs, and every public name and file key is in it.

`make docs` checks the links and anchors within the site.
"""

import ast
import inspect
import re
import shlex
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot

import hooke
from hooke._likelihoods import Likelihood

ROOT = Path(__file__).parents[1]
DOCS, SOURCE = ROOT / "docs", Path(hooke.__file__).parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
PUBLIC_MODULES = ["hooke", "hooke.experiments", "hooke.plots", "hooke.theory", "hooke.torch"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, hooke_command):
    text, names = page.read_text("utf-8"), {"__name__": __name__}
    if "import hooke.torch" in text:
        pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples", "examples")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for line in re.findall(r"^hooke (.*)", block * (language == "sh"), re.MULTILINE):
            result = hooke_command(*shlex.split(line, comments=True))
            assert result.code == 0, result.err
    pyplot.close("all")
    for target in re.findall(r"\]\(([^)#:]+)[#)]", re.sub(r"(?s)```.*?```", "", text)):
        assert (page.parent / target).exists(), target
        assert not target.startswith(".."), f"{target} is outside the site"


def test_every_page_is_in_the_sites_menu():
    sections = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    listed = {page for section in sections for pages in section.values() for page in pages}
    assert listed == {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}


def public_objects(module_name):
    if module_name == "hooke.torch":
        pytest.importorskip("torch")
    module = import_module(module_name)
    found = {name: getattr(module, name) for name in module.__all__}
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def has_docstring(value):
    """A dataclass with none gets its signature as one."""
    text = inspect.getdoc(value)
    return bool(text) and not text.startswith(f"{getattr(value, '__name__', '')}(")


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_every_public_name_is_in_the_reference(module):
    reference = "".join(page.read_text("utf-8") for page in DOCS.glob("api/*.md"))
    listed = re.findall(r"^::: (\S+)", reference, re.MULTILINE)
    for name, value in public_objects(module).items():
        assert module in listed or f"{module}.{name}" in listed, name
        assert has_docstring(value), name


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_every_public_method_has_a_docstring(module):
    assert not [
        f"{name}.{attribute}"
        for name, cls in public_objects(module).items()
        if inspect.isclass(cls) and not issubclass(cls, Likelihood)  # whose methods serve solvers
        for attribute, member in inspect.getmembers_static(cls)
        if inspect.isfunction(member) or isinstance(member, property)
        if not attribute.startswith("_") and not has_docstring(getattr(cls, attribute))
    ]


@pytest.mark.parametrize("module", ["hooke", "hooke.theory", "hooke.torch"])
def test_every_argument_is_described(module):
    assert not [
        f"{name}({argument})"
        for name, value in public_objects(module).items()
        if inspect.isfunction(value) or hasattr(value, "get_params")
        for argument in inspect.signature(value).parameters
        if not re.search(rf"\b{argument}\b", inspect.getdoc(value))
    ]


def test_every_module_is_private_unless_the_manual_documents_it():
    public = {path.stem for path in SOURCE.rglob("*.py") if not path.stem.startswith("_")}
    assert public == {"conventions", "penalties", "theory"}


@pytest.mark.parametrize("schema", ["model/_schema", "tables/_schema", "estimators/_files"])
def test_every_key_of_the_model_file_is_documented(schema):
    keys = set()
    for node in ast.walk(ast.parse((SOURCE / f"{schema}.py").read_text("utf-8"))):
        match node:
            case ast.Call(func=ast.Name(id="record"), keywords=keywords):
                keys |= {keyword.arg for keyword in keywords if keyword.arg}
            case ast.Dict(keys=names):
                keys |= {name.value for name in names if isinstance(name, ast.Constant)}
    page = (DOCS / "model-file.md").read_text("utf-8")
    assert len(keys) > 10
    assert not sorted(key for key in keys if f"`{key}`" not in page)
