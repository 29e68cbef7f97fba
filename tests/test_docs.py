"""The manual, the README and the release notes keep up with the code."""

import doctest
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cfs_sc as cfs

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def public_names(module):
    for name in module.__all__:
        value = getattr(module, name)
        yield from public_names(value) if inspect.ismodule(value) else [f"{module.__name__}.{name}"]


def run_example(page):
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", read(page), re.DOTALL)[1], namespace)
    plt.close("all")
    return namespace


PUBLIC = sorted(public_names(cfs))


def test_the_api_page_describes_exactly_the_public_names():
    described = re.findall(r"^\.\. auto(?:function|class|exception):: (\S+)", read("docs/api.md"), re.MULTILINE)
    assert sorted(described) == PUBLIC


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_example_uses_it(name):
    examples = doctest.DocTestParser().get_examples(pkgutil.resolve_name(name).__doc__ or "")
    code_that_runs = "".join(example.source for example in examples if not example.options.get(doctest.SKIP))
    assert re.search(rf"\b{re.escape(name.replace('cfs_sc', 'cfs'))}\b", code_that_runs)


def test_the_readme_links_to_every_page():
    pages = {*ROOT.glob("docs/*.md"), *ROOT.glob("tutorials/*.ipynb")} - {ROOT / "docs/index.md"}
    linked = {ROOT / link for link in re.findall(r"\]\(([^)#]+)", read("README.md"))}
    assert not pages - linked


@pytest.mark.slow
def test_the_readme_example_finds_planted_genes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    var = run_example("README.md")["adata"].var
    assert var["planted"][var["cfs_selected"]].sum() >= 15
    assert Path("report.html").exists()


def test_controls_against_each_other_warn_as_the_manual_says():
    with pytest.warns(cfs.NoContrastWarning):
        run_example("docs/background.md")


def test_the_changelog_and_the_citation_name_this_version():
    version = tomllib.loads(read("pyproject.toml"))["project"]["version"]
    assert re.search(r"^## (\S+)", read("CHANGELOG.md"), re.MULTILINE)[1] == version
    assert re.search(r"^version: (\S+)", read("CITATION.cff"), re.MULTILINE)[1] == version
