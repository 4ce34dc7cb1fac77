"""The library's examples run, and every statistical function explains itself."""

import ast
import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import bop_audit

MODULES = [
    "bop_audit",
    *(module.name for module in pkgutil.walk_packages(bop_audit.__path__, "bop_audit.")),
]
PACKAGE = Path(bop_audit.__file__).parent


def source_of(module):
    path = PACKAGE.parent.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8")


def functions(node, name, public=True):
    """Each function under `node`, with its full name and whether other modules may call it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            visible = public and not child.name.startswith("_")
            is_class = isinstance(child, ast.ClassDef)
            if not is_class:
                yield f"{name}.{child.name}", child, visible
            yield from functions(child, f"{name}.{child.name}", visible and is_class)
        else:
            yield from functions(child, name, public)


def unexplained_arguments(function):
    """An argument is explained by a line `name: text` or `name, other: text` under `Args:`."""
    section = (ast.get_docstring(function) or "").partition("Args:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w[\w, ]*): \S", section, re.M)
    explained = {name for entry in entries for name in entry.split(", ")}
    arguments = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    return arguments - explained - {"self", "cls"}


def has_example(function):
    examples = doctest.DocTestParser().get_examples(ast.get_docstring(function) or "")
    calls_it = any(f"{function.name}(" in example.source for example in examples)
    return calls_it and any(example.want for example in examples)


STATS_FUNCTIONS = [
    found
    for module in MODULES
    if module.startswith("bop_audit.stats")
    for found in functions(ast.parse(source_of(module)), module)
]


# Modules without examples are not imported, since some need an optional package such as PySpark.
@pytest.mark.parametrize("module", [module for module in MODULES if ">>>" in source_of(module)])
def test_the_examples_print_what_they_show(module):
    outcome = doctest.testmod(importlib.import_module(module), verbose=False)
    assert outcome.attempted > 0
    assert outcome.failed == 0


def test_every_statistical_function_explains_its_arguments():
    assert STATS_FUNCTIONS
    assert [name for name, function, _ in STATS_FUNCTIONS if not ast.get_docstring(function)] == []
    unexplained = {name: unexplained_arguments(function) for name, function, _ in STATS_FUNCTIONS}
    assert {name: arguments for name, arguments in unexplained.items() if arguments} == {}


def test_every_public_statistical_function_has_an_example():
    public = {name: function for name, function, is_public in STATS_FUNCTIONS if is_public}
    assert {"bop_audit.stats.melded.bounds", "bop_audit.stats.entropy.Index.mean_benefit"} <= set(
        public
    )
    assert [name for name, function in public.items() if not has_example(function)] == []


def test_a_docstring_that_only_uses_an_arguments_name_does_not_explain_it():
    [function] = ast.parse(
        'def mean(rows, *, level):\n    """The mean of rows: at a level."""'
    ).body
    assert unexplained_arguments(function) == {"rows", "level"}
    assert not has_example(function)
