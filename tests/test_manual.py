"""The manual's examples run, and its built site can be read in a browser with no network."""

import re
import shutil
import subprocess
import sys

import psutil
import pytest
from formulas import MARKER, refreshed
from playwright.sync_api import expect, sync_playwright
from reference import MODULES, methods_of, public_names, takes_parameters
from support import ROOT

from dualgap import formulations
from dualgap._public.docstrings import parameters

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_OVERFLOWING = """() => [...document.querySelectorAll("article table, article math[display=block]")]
    .filter(each => Math.max(each.getBoundingClientRect().width, each.scrollWidth)
        > document.querySelector("article").clientWidth + 1 || each.scrollWidth > each.clientWidth + 1)
    .map(each => each.textContent.slice(0, 80))"""
_PROSE = """() => {
    const copy = document.querySelector("article").cloneNode(true);
    copy.querySelectorAll("pre, code").forEach(each => each.remove());
    return copy.textContent;
}"""


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_examples_run_and_links_lead_somewhere(path, tmp_path, monkeypatch):
    text, names = path.read_text(encoding="utf-8"), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)


def test_the_manual_shows_the_formulations_own_mathematics():
    text = "".join(path.read_text(encoding="utf-8") for path in PAGES)
    assert refreshed(text) == text, "run `make docs`"
    kinds = [name for name in formulations.__all__ if "latex" in vars(getattr(formulations, name))]
    assert {name for name, _ in re.findall(MARKER, text)} == set(kinds) - {"Formulation", "LSSVR"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    if psutil.LINUX and psutil.Process().rlimit(psutil.RLIMIT_AS)[0] != psutil.RLIM_INFINITY:
        pytest.skip("chromium cannot start under `ulimit -v`")
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "--site-dir", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    return folder


@pytest.fixture
def tab(site):
    """A laptop's window. Any script error, or any file that is not in the site, fails the test."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("console", lambda said: said.type == "error" and faults.append(said.text))
        tab.on("request", lambda sent: sent.url.startswith("http") and faults.append(sent.url))
        yield tab
        browser.close()
    assert not faults


@pytest.mark.slow
def test_every_page_fits_and_is_typeset(site, tab):
    pages, faults = [each for each in site.rglob("*.html") if each.name != "404.html"], {}
    assert len(pages) > len(PAGES) + len(MODULES)
    for path in pages:
        tab.goto(path.as_uri())
        tab.evaluate("document.fonts.ready")
        raw = re.findall(r".{0,30}(?:\\[a-zA-Z(\[]|\$|`).{0,30}", tab.evaluate(_PROSE))
        faults[path.name] = raw + tab.evaluate(_OVERFLOWING)
    assert not {name: found for name, found in faults.items() if found}
    tab.goto((site / "formulations.html").as_uri())
    assert tab.locator("math[display=block]").count() >= 10
    assert tab.locator(".highlight .kn").count()  # a coloured `import`


@pytest.mark.slow
def test_the_reference_has_every_parameter_and_no_plumbing(site, tab):
    for module in MODULES:
        tab.goto((site / "reference" / f"{module}.html").as_uri())
        text = tab.inner_text("article")
        assert not re.search(
            rf"\b__\w+__\b|0x[0-9a-f]{{6}}|site-packages|{re.escape(str(ROOT))}", text
        )
        entries = tab.evaluate("""() => {
            const found = {};
            let terms;
            for (const each of document.querySelectorAll("article :is(h2, h3, dt)"))
                each.tagName == "DT" ? terms.push(each.textContent) : (terms = found[each.id] = []);
            return found;
        }""")
        for name, target in public_names(module).items():
            members = {f"{name}.{key}": each for key, each in methods_of(target)[0].items()}
            for key, each in ({name: target} | members).items():
                shown = {term.lstrip("*") for term in entries[key]}
                if takes_parameters(each) and each.__module__.startswith("dualgap"):
                    assert {parameter.name for parameter in parameters(each)} <= shown, key


@pytest.mark.slow
def test_a_search_finds_the_name_first(site, tab):
    for name in ("SVC", "NuSVR", "CSVM", "Solution", "solve", "cache_size", "gamma", "nu", "C"):
        tab.goto((site / "tutorial.html").as_uri())
        tab.locator(".md-search__input").press_sequentially(name, delay=20)
        first = tab.locator(".md-search-result__link[href*='#']").first
        expect(first).to_have_attribute(
            "href", re.compile(rf"reference/.*#{name}$"), timeout=20_000
        )
