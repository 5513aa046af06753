"""The reference lists every public name, its docstrings are complete, and their examples run."""

import dataclasses
import doctest
import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest

import fastvfa as fv

pytestmark = pytest.mark.once

PACKAGE = Path(fv.__file__).parent
REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
LISTED = re.findall(r"^   ([A-Za-z][\w.]*)$", REFERENCE.read_text("utf-8"), re.MULTILINE)
PUBLIC = {name.rpartition(".")[2] for name in LISTED}
SUBMODULES = ["envs", "plot", "rules", "sb3", "sklearn", "torch", "wrappers"]

# The checks of numpydoc that apply: https://numpydoc.readthedocs.io/en/latest/validation.html
CHECKS = {
    *("GL06", "GL07", "GL08", "SS01", "SS06"),  # the sections, and a summary of one line
    *("PR01", "PR02", "PR03", "PR04", "PR07", "PR10"),  # parameters, their types and meanings
    *("RT01", "RT03", "YD01"),  # what is returned or yielded
}


def load(module):
    """Import a module of ours, or skip the test if it needs an extra that is missing."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        skip_if_extra(error)
        raise


def skip_if_extra(error):
    if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("fastvfa"):
        pytest.skip(str(error))


def find(name):
    module, _, attribute = f"fastvfa.{name}".rpartition(".")
    return getattr(load(module), attribute)


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("fastvfa")


def unwrapped(member):
    return member.__func__ if isinstance(member, classmethod | staticmethod) else member


def members(kind):
    """Return by name the public methods and properties that our own classes give this one.

    An override with no docstring inherits one, as it does in `help` and in the reference.
    """
    found = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        for name, member in vars(base).items():
            member = unwrapped(member)
            is_public = not name.startswith("_") or name == "__call__"
            is_method = inspect.isroutine(member) and callable(member)
            if not (is_public and (is_method or isinstance(member, property))):
                continue
            # scikit-learn puts methods of its own on each subclass.
            if inspect.isfunction(member) and not is_ours(member):
                continue
            if member.__doc__ or name not in found:
                found[name] = member
    return found


def has_own_signature(thing):
    """A ctypes function has no signature, and a class may only inherit another library's."""
    if not inspect.isclass(thing):
        return inspect.isroutine(thing)
    return any(is_ours(base) and "__init__" in vars(base) for base in thing.__mro__)


def problems(thing):
    """Return what numpydoc finds wrong with one docstring."""
    docscrape = pytest.importorskip("numpydoc.docscrape")
    validate = pytest.importorskip("numpydoc.validate").validate
    parsed = docscrape.get_doc_object(thing)
    if isinstance(thing, property):  # numpydoc cannot validate one that is made from a lambda.
        return [] if any(parsed["Summary"]) else ["SS01 No summary found"]
    checks = CHECKS
    if inspect.isclass(thing) and not issubclass(thing, Exception):
        checks = checks | {"EX01"}
    if not has_own_signature(thing):
        checks = checks - {"PR01", "PR02", "PR03"}
    if dataclasses.is_dataclass(thing) and not parsed["Parameters"]:
        # Users read a result and never make one, so its fields are described as attributes.
        parsed["Parameters"] = parsed["Attributes"]
        checks = checks - {"PR02", "PR03"}
    return [f"{code} {text}" for code, text in validate(parsed)["errors"] if code in checks]


def docstrings(module):
    """Yield the name and the docstring of everything that a module defines.

    Doctest's own finder would miss the methods that `_core.documented` makes.
    """
    yield module.__name__, module.__doc__
    for name, thing in vars(module).items():
        if getattr(thing, "__module__", None) == module.__name__:
            yield name, thing.__doc__
            for attribute, member in vars(thing).items() if inspect.isclass(thing) else ():
                yield f"{name}.{attribute}", unwrapped(member).__doc__


@pytest.mark.parametrize("prefix", ["", *(f"{name}." for name in SUBMODULES)])
def test_every_public_name_is_in_the_reference(prefix):
    module = load(f"fastvfa.{prefix}".rstrip("."))
    missing = [
        name
        for name in module.__all__
        if prefix + name not in LISTED
        and name not in SUBMODULES
        and not (name.isupper() and f"| `{prefix}{name}` |" in REFERENCE.read_text("utf-8"))
        # A name that is also at the top level, such as envs.FiniteMDP, is listed only there.
        and not (name in LISTED and getattr(fv, name) is getattr(module, name))
    ]
    assert not missing


@pytest.mark.parametrize("name", LISTED)
def test_docstrings_are_complete(name):
    thing = find(name)
    parts = {name: thing}
    if inspect.isclass(thing):
        parts |= {f"{name}.{attribute}": member for attribute, member in members(thing).items()}
    found = [f"{label}: {text}" for label, part in parts.items() for text in problems(part)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(PACKAGE.rglob("*.py")) if ">>>" in path.read_text("utf-8")],
    ids=lambda path: path.relative_to(PACKAGE).as_posix(),
)
def test_docstring_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    module = load(".".join(parts).removesuffix(".__init__"))
    runner, prompts = doctest.DebugRunner(verbose=False), 0
    for name, text in docstrings(module):
        # A public example must import what it uses. An internal one may use its module's names.
        names = {} if name.split(".")[0] in PUBLIC else dict(vars(module))
        test = doctest.DocTestParser().get_doctest(text or "", names, name, str(path), 0)
        try:
            runner.run(test)
        except doctest.DocTestFailure as failure:
            example = failure.example
            pytest.fail(f"{name}: {example.source}expected:\n{example.want}got:\n{failure.got}")
        except doctest.UnexpectedException as failure:
            skip_if_extra(failure.exc_info[1])
            pytest.fail(f"{name}: {failure.example.source}raised {failure.exc_info[1]!r}")
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close("all")
        prompts += len(test.examples)
    # No example is somewhere that `docstrings` does not look. Shared ones run where they are used.
    written = re.findall(r"^ *>>> [^#]", path.read_text("utf-8"), re.MULTILINE)
    assert prompts >= len(written) or path.name == "_docstrings.py"
