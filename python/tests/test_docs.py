"""The manual: its examples run, its links lead somewhere, and its reference is complete."""

import doctest
import importlib
import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import samebits as sb
from command import COMMAND

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
# What torchrun sets for a single rank.
ONE_RANK = {
    "RANK": "0",
    "WORLD_SIZE": "1",
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}


def prose(page):
    return BLOCK.sub("", page.read_text())


def check_shell_session(session):
    for example in re.split(r"^\$ ", session, flags=re.M)[1:]:
        line, expected = example.split("\n", 1)
        program, *words = shlex.split(line)
        assert program == "samebits"
        printed = subprocess.run([*COMMAND, *words], capture_output=True, text=True).stdout
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize("page", PAGES)
def test_the_examples(page, tmp_path, monkeypatch):
    """A reader starts a page in an empty folder, with nothing imported."""
    monkeypatch.chdir(tmp_path)
    text, names = (ROOT / page).read_text(), {}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            subprocess.run([sys.executable, "-c", code], env=os.environ | ONE_RANK, check=True)
        elif language == "pycon":
            line = text.count("\n", 0, block.start(2))
            examples = doctest.DocTestParser().get_doctest(code, names, page, page, line)
            assert doctest.DocTestRunner().run(examples, clear_globs=False).failed == 0
            names = examples.globs
        elif language == "console":
            check_shell_session(code)
        elif language == "rust":
            assert f'/{page}")]' in (ROOT / "crates/samebits/src/lib.rs").read_text()
        else:
            # Commands that build or time the project take too long to run here.
            assert language == "sh"


def test_the_packages_docstring():
    assert doctest.testmod(sb) == (0, 2)


def anchors(page):
    """As GitHub makes them of headings."""
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        yield re.sub(r"\]\(.*?\)|[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_exist(page):
    page = ROOT / page
    for path, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in [*anchors(target)], target
    for path in re.findall(r"`((?:bench|crates|examples|python|xtask)/[^` ]*)`", prose(page)):
        assert any(ROOT.glob(path)), path


def test_the_readme_links_every_page():
    assert {*PAGES[1:]} <= {*re.findall(r"\]\((docs/[^#)]*)", prose(ROOT / "README.md"))}


def documented_signatures():
    """For each module, the names in the reference's first columns, with any signatures."""
    modules = {}
    for section in prose(ROOT / "docs/python-reference.md").split("\n## ")[1:]:
        module = re.match(r"\[(samebits[\w.]*)\]", section)
        found = modules.setdefault(module[1] if module else "samebits", {})
        for names, signature in re.findall(r"^\| (`.*?`) \| (?:`(\(.*?\))`)?", section, re.M):
            found.update(dict.fromkeys(re.findall(r"`(.*?)`", names), signature))
    return modules


def signature_of(thing):
    """Without annotations and `self`; "" for what a user does not call."""
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    if not callable(thing) or is_error or thing in (sb.Diff, sb.DLPackArray):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    plain = [own.replace(annotation=own.empty) for own in parameters if own.name != "self"]
    return str(inspect.Signature(plain))


def public_names(module):
    for name in module.__all__:
        if not name.startswith("_") or name.startswith("__"):
            thing = getattr(module, name)
            yield name, thing
            if module is sb and isinstance(thing, type):
                members = [member for member in vars(thing) if not member.startswith("_")]
                yield from ((f"{name}.{member}", getattr(thing, member)) for member in members)


@pytest.mark.parametrize("module", ["", ".torch", ".torch.distributed", ".dask"])
def test_the_reference_has_every_name_and_its_signature(module):
    documented = documented_signatures()[f"samebits{module}"]
    public = dict(public_names(importlib.import_module(f"samebits{module}")))
    if not module:
        public |= {f"testing.{name}": thing for name, thing in public_names(sb.testing)}
        # The table of errors also has Python's and NumPy's.
        foreign = {name for name in documented if name.endswith("Error")} - {*public}
        documented = {name: documented[name] for name in documented.keys() - foreign}
    elif module == ".torch":
        # The operators' tests compare these with the plain calls.
        public = {name: thing for name, thing in public.items() if name not in sb.__all__}
    assert documented == {name: signature_of(thing) for name, thing in public.items()}
    assert [name for name, thing in public.items() if not thing.__doc__] == []
