"""The manual's examples run, and its built site can be read in a browser with no network."""

import inspect
import re

import browsers
import manual
import pytest
from formulas import MARKER, refreshed
from mathml import typeset, unlike_tags
from reference import MODULES, prose, public_names, shown_members
from support import ROOT

from dualgap import formulations

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAPTOP, PHONE = 1280, 390
_OVERFLOWING = """[...document.querySelectorAll("article :is(.md-typeset__scrollwrap, .formula)")]
    .filter(each => each.scrollWidth > each.clientWidth + 1)
    .map(each => each.textContent.trim().slice(0, 80))"""
# What passes the article's edge, unless it is in a box that scrolls and has shadows to say so.
_CUT_OFF = """(() => {
    const article = document.querySelector("article"), edge = article.getBoundingClientRect();
    const scrolls = box => box != article && (
        getComputedStyle(box).overflowX == "auto" && box.scrollWidth > box.clientWidth
            ? getComputedStyle(box).backgroundAttachment.includes("local")
            : scrolls(box.parentElement));
    const texts = document.createTreeWalker(article, NodeFilter.SHOW_TEXT), found = [];
    for (let text, range = new Range(); text = texts.nextNode();) {
        range.selectNode(text);
        const { left, right, width } = range.getBoundingClientRect();
        const outside = width && (left < 0 || right > Math.min(innerWidth, edge.right + 16));
        if (outside && text.data.trim() && !scrolls(text.parentElement)) found.push(text.data);
    }
    const images = [...article.querySelectorAll("img")];
    return [...found, ...images.filter(each => each.width > edge.width + 1).map(each => each.alt)];
})()"""
_WRAPPED = """[...document.querySelectorAll("article pre > code")]
    .filter(each => getComputedStyle(each).whiteSpace != "pre")
    .map(each => each.textContent.slice(0, 80))"""
_PROSE = """(() => {
    const copy = document.querySelector("article").cloneNode(true);
    copy.querySelectorAll("pre, code").forEach(each => each.remove());
    return copy.textContent;
})()"""
_SEARCH_BOX = (
    '[...document.querySelectorAll("body > div")].find(each => each.shadowRoot)?.shadowRoot'
)


def _reference_anchors(module):
    for name, target in public_names(module).items():
        yield f"{module}.{name}", target
        for key, member in shown_members(target)[0].items():
            yield f"{module}.{name}.{key}", member


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_examples_run_and_links_lead_somewhere(path, tmp_path, monkeypatch):
    text, names = path.read_text(encoding="utf-8"), {}
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]+)#?([^)\s]*)\)", text):
        if generated := re.fullmatch(r"(?:docs/)?reference/(.*)\.md", target):
            assert generated[1] in (*MODULES, "parameters")
            if anchor and generated[1] in MODULES:
                assert anchor in dict(_reference_anchors(generated[1]))
        else:
            assert (path.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)


def test_the_manual_shows_the_formulations_own_mathematics():
    text = "".join(path.read_text(encoding="utf-8") for path in PAGES)
    assert refreshed(text) == text, "run `make docs`"
    kinds = [name for name in formulations.__all__ if "latex" in vars(getattr(formulations, name))]
    assert {name for name, _ in re.findall(MARKER, text)} == set(kinds) - {"Formulation", "LSSVR"}


def test_a_docstring_links_to_its_guide_and_has_no_other_markup():
    assert prose("|α*| in `a*b`. See `tutorial.md`.").startswith(r"\|α\*\| in `a*b`. See [")
    assert prose("See `tutorial.md`.").endswith("](../tutorial.md).")
    with pytest.raises(FileNotFoundError, match="absent"):
        prose("See the guide `absent.md`.")


def test_mathematics_is_mended_for_markdown_and_for_browsers():
    assert unlike_tags("$f<t$, <b>`a<b`</b>") == "$f< t$, <b>`a<b`</b>"
    for ones in (r"\mathbf1", r"\mathbf 1", r"\mathbf{1}"):
        assert "\N{MATHEMATICAL BOLD DIGIT ONE}" in typeset(ones, "inline")
    assert 'class="dot"' in typeset(r"\dot\beta", "inline")


def test_a_build_replaces_nothing_but_a_site(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(FileExistsError):
        manual.build(tmp_path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    manual.build(folder)
    return folder


@pytest.fixture(params=[browsers.chromium, browsers.firefox], ids=["chromium", "firefox"])
def tab(request):
    with request.param() as tab:
        yield tab


def _all_pages(site):
    pages = [each for each in site.rglob("*.html") if each.name != "404.html"]
    assert len(pages) > len(PAGES) + len(MODULES) + len(manual.NOTEBOOKS)
    return pages


@pytest.mark.slow
def test_a_malformed_formula_is_noticed(tab, tmp_path):
    formula = "<msubsup><mi>x</mi><mi>i</mi></msubsup>"
    (tmp_path / "page.html").write_text(f'<!DOCTYPE html><meta charset="utf-8"><math>{formula}')
    tab.open(tmp_path / "page.html", LAPTOP)
    assert tab.faults.pop() == formula


@pytest.mark.slow
def test_every_page_fits_a_laptop_and_is_typeset(site, tab):
    faults = {}
    for path in _all_pages(site):
        tab.open(path, LAPTOP)
        raw = re.findall(r".{0,30}(?:\\[a-zA-Z(\[]|\$|`).{0,30}", tab.evaluate(_PROSE))
        faults[path.name] = raw + tab.evaluate(_OVERFLOWING)
    assert not {name: found for name, found in faults.items() if found}
    tab.open(site / "formulations.html", LAPTOP)
    assert tab.evaluate('document.querySelectorAll("math[display=block]").length') >= 10
    assert tab.evaluate('document.querySelectorAll(".highlight .kn").length')  # a coloured `import`


@pytest.mark.slow
def test_on_a_phone_nothing_is_cut_off_and_code_does_not_wrap(site, tab):
    faults = {}
    for path in _all_pages(site):
        tab.open(path, PHONE)
        faults[path.name] = tab.evaluate(_CUT_OFF) + tab.evaluate(_WRAPPED)
    assert not {name: found for name, found in faults.items() if found}


@pytest.mark.slow
def test_a_shadow_shows_on_the_side_where_a_formula_goes_on(site, tab):
    tab.open(site / "formulations.html", PHONE)
    place = """(() => {
        const box = [...document.querySelectorAll(".formula")]
            .find(each => each.scrollWidth > each.clientWidth + 50);
        box.scrollIntoView({block: "center"});
        box.scrollLeft = %d;
        const { left, right, top } = box.getBoundingClientRect();
        return [top + 2, left + 2, right - 2].map(Math.round);
    })()"""
    for scrolled, shaded in ((0, [False, True]), (10_000, [True, False])):
        row, *columns = tab.evaluate(place % scrolled)
        assert list(tab.brightness()[row, columns] < 0.85) == shaded


@pytest.mark.slow
def test_the_switch_darkens_the_page_and_leaves_figures_on_white(site, tab):
    tab.open(site / "gallery.html", LAPTOP)
    place = """(() => {
        const image = document.querySelector("article img");
        image.scrollIntoView({block: "center"});
        const { left, top } = image.getBoundingClientRect();
        return [top + 3, left + 20, left - 10].map(Math.round);
    })()"""
    row, _, page = tab.evaluate(place)
    assert tab.brightness()[row, page] > 0.9
    tab.evaluate(
        'document.querySelector("[data-md-component=palette] label:not([hidden])").click()'
    )
    tab.wait_for('document.body.dataset.mdColorScheme == "slate"')
    row, figure, page = tab.evaluate(place)
    on_figure, on_page = tab.brightness()[row, [figure, page]]
    assert on_figure > 0.8
    assert on_page < 0.2


@pytest.mark.slow
def test_the_reference_has_every_parameter_and_no_plumbing(site):
    for module in MODULES:
        page = (site / "reference" / f"{module}.html").read_text(encoding="utf-8")
        article = page[page.index("<article") : page.index("</article>")]
        plumbing = rf"0x[0-9a-f]{{6}}|site-packages|{re.escape(str(ROOT))}|\.md\b"
        assert not re.findall(plumbing, re.sub(r"<.*?>", "", article))
        parts = re.split(r'<h[23] [^>]*\bid="([^"]*)"', article)
        entries = dict(zip(parts[1::2], parts[2::2], strict=True))
        assert not [anchor for anchor in entries if "._" in anchor]
        for anchor, target in _reference_anchors(module):
            shown = set(re.findall(r"<b><code>(?:<[^>]*>)?\**(\w+)<", entries[anchor]))
            if callable(target) and not issubclass(_as_class(target), BaseException | str):
                taken = {name for name in inspect.signature(target).parameters if name[0] != "_"}
                assert taken - {"self"} <= shown, anchor
            if formulations.Formulation in _as_class(target).__mro__:
                assert inspect.isabstract(target) or 'class="formula"' in entries[anchor], anchor
    assert 'href="../extending.html' in (site / "reference/dualgap.formulations.html").read_text()


def _as_class(target):
    return target if inspect.isclass(target) else object


@pytest.mark.slow
def test_a_chapter_says_where_its_sliders_and_checks_work(site):
    for path in manual.NOTEBOOKS:
        page = (site / "course" / f"{path.stem}.html").read_text(encoding="utf-8")
        assert re.search(rf"work only in the notebook[^/]*/code> and open <code>{path.name}", page)


def _first_result(tab, site, query):
    tab.open(site / "api.html", LAPTOP)
    tab.evaluate('document.querySelector(".md-search__button").click()')
    tab.wait_for(f'!!{_SEARCH_BOX}?.querySelector("input")')
    tab.evaluate(f"""(() => {{
        const input = {_SEARCH_BOX}.querySelector("input");
        input.value = {query!r};
        input.dispatchEvent(new InputEvent("input", {{ bubbles: true }}));
    }})()""")
    address = tab.wait_for(f'{_SEARCH_BOX}.querySelector("a[href]")?.href')
    return re.sub(r"\?[^#]*", "", address).removeprefix(f"{site.as_uri()}/")


@pytest.mark.slow
def test_a_search_finds_a_name_or_a_tasks_guide_first(site, tab):
    expected = {
        "solve()": "reference/dualgap.html#dualgap.solve",
        "dualgap.solve": "reference/dualgap.html#dualgap.solve",
        "Solution": "reference/dualgap.html#dualgap.Solution",
        "cross_check": "reference/dualgap.html#dualgap.cross_check",
        "SVC": "reference/dualgap.svm.html#dualgap.svm.SVC",
        "NuSVR": "reference/dualgap.svm.html#dualgap.svm.NuSVR",
        "CSVM": "reference/dualgap.formulations.html#dualgap.formulations.CSVM",
        **{
            name: f"reference/parameters.html#{name}"
            for name in ("cache_size", "gamma", "nu", "C", "at")
        },
    }
    assert {query: _first_result(tab, site, query) for query in expected} == expected
    expected = {
        "how to add a formulation": "extending.html",
        "custom loss": "extending.html",
        "derivative constraint": "extending.html",
        "cross validation": "selection.html",
        "How do I tune gamma?": "selection.html",
        "export to ONNX": "deploying.html",
        "out of memory": "large.html",
        "plot the decision boundary": "pictures.html",
        "compare formulations": "studies.html",
        "what does the certificate prove": "certificate.html",
    }
    pages = {query: _first_result(tab, site, query).partition("#")[0] for query in expected}
    assert pages == expected
