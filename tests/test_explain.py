"""The dual in symbols: what it says, that it has the optimum, and that it can be typeset."""

import pickle
import re
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache

import cvxpy as cp
import nbformat
import numpy as np
import pytest
from latex2mathml.converter import convert
from literature import made_up
from playwright.sync_api import expect, sync_playwright
from primals import TERMS, Primal, noisy
from published import cases
from random_primals import draw, reference

import dualgap
from dualgap import InputError, SolverError, explain, program, solve
from dualgap import formulations as F
from dualgap.formulations.typeset import on_example
from dualgap.kernels import RBF
from dualgap.proof.atoms import TABLE
from dualgap.symbolic import conjugates

BUILT_IN = [
    kind()
    for kind in map(vars(F).get, F.__all__)
    if isinstance(kind, type) and "latex" in vars(kind) and kind is not F.Formulation
]
DATA = made_up(40, 3)
GALLERY = cases(DATA._replace(for_linear=(DATA.for_linear[0][:, :7], DATA.for_linear[1])))
X, y, z = noisy("classification", 30)


@cache
def shown(name):
    if name in GALLERY:
        case = GALLERY[name]
        posed, options = case[:3], {"kernel": case.kernel, "given": case.given}
    elif name in TERMS:
        rows, targets, column = noisy(Primal(name).task, 30)
        posed, options = (Primal(name), rows, targets), {"kernel": RBF(0.3), "given": {"z": column}}
    else:
        own = on_example(name)
        posed = name, own.data.rows, own.y
        options = {"kernel": RBF(1.0), "given": own.given, "sample_weight": own.s}
    return explain(*posed, **options, steps=True), solve(*posed, **options, gap=1e-7)


EVERY = [*BUILT_IN, *GALLERY, *TERMS]


def assert_defines_its_symbols(explanation):
    mathematics = " ".join(line[12:] for each in explanation.sections for line in each.lines)
    mathematics = re.sub(
        r"\(from |\b(if|for)\b|\b(log|exp|max|min|sign)|h\(p\) = .*|\bh\(", " ", mathematics
    )
    defined = " ".join(
        note.split(" is ")[0].split(" are ")[0].split(" runs ")[0] for note in explanation.notes
    )
    symbols = set(re.findall(r"[A-Za-zα-ω]", mathematics)) - set("φ")
    low = dict(zip("ᵢⱼₖₗₘₚᵣₜₑₒ", "ijklmprteo", strict=True))
    symbols |= {low[each] for each in mathematics if each in low}
    assert symbols <= set(defined) | set("max"), explanation


@pytest.mark.parametrize("name", EVERY, ids=str)
def test_the_program_has_the_certified_optimum(name):
    explanation, solution = shown(name)
    assert (explanation.closed_form, explanation.checked) == (True, True)
    assert explanation.program.solve("CLARABEL") == pytest.approx(solution.certificate.primal, 1e-5)
    assert_defines_its_symbols(explanation)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_composed_primals():
    count = 0
    for seed in range(16):
        case = draw(seed, units="standard", respelt=seed % 2 == 1)
        if any(each.startswith("flaw") for each in case.description):
            continue
        explanation = explain(case.formulation, case.X, case.y, **case.options, steps=True)
        assert_defines_its_symbols(explanation)
        if explanation.closed_form:
            optimum = case.factor * reference(seed).value
            assert explanation.program.solve("CLARABEL") == pytest.approx(optimum, 1e-4), seed
            count += 1
    assert count >= 4


def test_every_atom_of_the_table_has_a_rule():
    assert set(conjugates.RULES) == set(TABLE)


@pytest.mark.parametrize(
    ("formulation", "objective", "constraints"),
    [
        (F.Quantile(), "Σᵢ yᵢβᵢ − ½ βᵀKβ", ["Csᵢ(τ − 1) ≤ βᵢ ≤ Cτsᵢ", "Σᵢ βᵢ = 0"]),
        (
            F.Logistic(),
            "Σᵢ Csᵢ h(αᵢ/(Csᵢ)) − ½ βᵀKβ",
            ["βᵢ = yᵢαᵢ", "0 ≤ αᵢ ≤ Csᵢ", "Σᵢ yᵢαᵢ = 0"],
        ),
        (F.OneClass(), "−½ βᵀKβ", ["0 ≤ βᵢ ≤ sᵢ", "Σᵢ βᵢ = νS"]),
        (F.OneNormSVM(), "Σᵢ αᵢ", ["uᵢ = yᵢαᵢ", "0 ≤ αᵢ ≤ Csᵢ", "‖Ku‖∞ ≤ 1", "Σᵢ yᵢαᵢ = 0"]),
        (F.CrammerSinger(), "Σᵢₖ (δᵢₖ − 1)βᵢₖ − ½ tr(βᵀKβ)", ["βᵢₖ ≤ Csᵢδᵢₖ", "Σₖ βᵢₖ = 0"]),
    ],
)
def test_it_reads_as_the_textbook(formulation, objective, constraints):
    explanation = shown(formulation)[0]
    assert (explanation.objective, list(explanation.constraints)) == (objective, constraints)


@pytest.mark.parametrize(
    "formulation", [f for f in BUILT_IN if "dual" in vars(type(f)) or f.two_sided], ids=str
)
def test_the_classic_duals_are_those_written_by_hand(formulation):
    """At random multipliers the objectives are equal, and each constraint has its twin."""
    own, ours = on_example(formulation), shown(formulation)[0].program
    theirs = program(
        formulation, own.data.rows, own.y, side="dual", kernel=RBF(1.0), sample_weight=own.s
    )
    values = {
        name: np.random.default_rng(len(name)).normal(size=own.size)
        for name in ("alpha", "alpha_star", "beta")
    }
    if "alpha" in theirs.var_dict:
        is_tube = "alpha_star" in theirs.var_dict
        values["beta"] = (
            values["alpha"] - values["alpha_star"] if is_tube else own.y * values["alpha"]
        )
    values |= {"u": values["beta"], "g": own.gram.matrix() @ values["beta"]}
    for variable in (*ours.variables(), *theirs.variables()):
        variable.value = values[variable.name()]
    assert ours.objective.value == pytest.approx(theirs.objective.value, rel=1e-9)

    def residuals(problem):
        found = []
        for rule in problem.constraints:
            value = np.ravel(rule.expr.value)
            found.append(np.abs(value) if isinstance(rule, cp.constraints.Equality) else value)
        return found

    by_hand = dict(zip((rule.label for rule in theirs.constraints), residuals(theirs), strict=True))
    if "ceiling" in by_hand:  # both sides of ‖Ku‖∞ ≤ 1
        by_hand["ceiling"] = np.maximum(by_hand["ceiling"], by_hand.pop("floor")).max(keepdims=True)
    unmatched = [
        [e for e in each if np.abs(e).max() > 1e-9] for each in (residuals(ours), by_hand.values())
    ]
    assert len(unmatched[0]) == len(unmatched[1])
    for one in unmatched[0]:
        assert any(one.shape == other.shape and np.allclose(one, other) for other in unmatched[1])


@dataclass(frozen=True)
class Computed(F.QuadraticFormulation):
    lam: float = 0.37
    cost_up: float = 0.37
    label: str = "cap"
    task = "classification"

    def primal(self, features, y, s, z):
        w, f, model = F.linear_model(features)
        weights = (1 - self.lam) * s * np.tanh(z) ** 2
        slack = cp.Variable(len(y), name=self.label, nonneg=True)
        value = 3 * cp.sum_squares(w) + weights @ slack / len(y) + 2.5e-5 * cp.sum_squares(f)
        rules = {
            self.label: (z - z.mean()) @ f <= self.cost_up,
            "margin": cp.multiply(y, f) >= 1 - slack,
        }
        return cp.Problem(cp.Minimize(value), [model, *F.named(**rules)])


def test_parameters_are_symbols_and_constants_have_a_legend():
    explanation = explain(Computed(), X, y, kernel=RBF(0.5), given={"z": z}, steps=True)
    text = str(explanation)
    assert explanation.checked
    assert "0.37" not in text
    assert "0.63" not in text
    for part in (
        "(1 − lam)",
        "cost_up",
        "λ_cap",
        "βᵀKβ/12",
        "2.5×10⁻⁵",
        "/n",
        "the mean of the given column z",
    ):
        assert part in text
    assert_defines_its_symbols(explanation)


def test_a_second_kernel_has_its_own_symbols_and_a_count_its_name():
    @dataclass(frozen=True)
    class Two(F.QuadraticFormulation):
        k: int = 5
        task = "classification"

        def primal(self, features, y, s):
            w, f, model = F.linear_model(features)
            v, g, other = F.linear_model(features, "v", kernel=RBF(3.0), intercept=False)
            loss = cp.mean(cp.pos(1 - (f + g)[y > 0])) + cp.sum(cp.pos(1 + f + g)[y < 0]) / self.k
            value = cp.sum_squares(w) + cp.sum_squares(v) + loss
            return cp.Problem(cp.Minimize(value), [model, other, f[: self.k] <= 9])

    explanation = explain(Two(), X, y, kernel=RBF(0.5), steps=True)
    assert explanation.checked
    for part in ("φ_v(xᵢ)", "k_v(xᵢ, x)", "1/n₁", "/k", "the set of the rows with y = 1"):
        assert part in str(explanation)


def test_a_wrong_rule_is_caught_before_anything_is_shown(monkeypatch):
    def without_its_square(own):
        own.at_most(conjugates.Norm(own.on_argument(), 1), 2 * own.term.setting * own.price)

    kind = dualgap.proof.atoms.Huber
    monkeypatch.setitem(
        conjugates.RULES, kind, conjugates.RULES[kind]._replace(conjugate=without_its_square)
    )
    with pytest.raises(SolverError, match="does not have the certified optimum"):
        explain(F.Huber(), X, z)


def test_only_an_atom_outside_the_table_is_left_as_a_conjugate():
    formulation = F.Quantile().subject_to(lambda f: cp.sum_largest(f, 3) <= 1)
    explanation = explain(formulation, X, z)
    assert (explanation.closed_form, explanation.checked) == (False, True)
    assert "sum_largest(·, 3))*(" in explanation.objective
    assert "0 ≤ αᵢ ≤ Csᵢ" in explanation.constraints


def test_many_rows_are_not_solved_and_a_pickle_keeps_the_text():
    rows, labels, _ = noisy("classification", 20_000)
    explanation = explain(F.Logistic(), rows, labels, kernel=RBF(1.0))
    assert (explanation.objective, explanation.checked) == (shown(F.Logistic())[0].objective, False)
    again = pickle.loads(pickle.dumps(explanation))
    assert (str(again), again.latex) == (str(explanation), explanation.latex)
    with pytest.raises(InputError, match="explain again"):
        _ = again.program


HOSTILE = r"a$b}\input{x} <script>%_é"


def all_latex():
    hostile = explain(Computed(label=HOSTILE), X, y, given={"z": z}, steps=True)
    return [
        hostile.latex,
        *(shown(name)[0].latex for name in EVERY),
        *(each.latex for each in BUILT_IN),
    ]


def test_users_names_stay_text():
    explanation = explain(Computed(label=HOSTILE), X, y, given={"z": z}, steps=True)
    assert HOSTILE in str(explanation)
    assert "input" not in explanation.latex
    assert "<script>" not in explanation._repr_html_()


def test_all_of_it_becomes_mathml():
    for latex in all_latex():
        assert latex.isascii()
        assert "\\" not in convert(
            latex.replace("{aligned}", "{align*}").replace("[6pt]", "").replace("[8pt]", "")
        )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_all_of_it_compiles_in_latex(tmp_path):
    body = "\n".join(rf"\[{each}\]" for each in all_latex())
    source = (
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "all.tex").write_text(source, encoding="ascii")
    command = [
        "pdflatex",
        "-halt-on-error",
        "-interaction=nonstopmode",
        "-no-shell-escape",
        "all.tex",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_all_of_it_is_typeset_in_jupyterlab(tmp_path):
    pytest.importorskip("jupyterlab")
    hostile = explain(Computed(label=HOSTILE), X, y, given={"z": z}, steps=True)
    explanations = [hostile, *(shown(name)[0] for name in EVERY)]
    data = [{"text/html": each._repr_html_()} for each in explanations]
    data += [{"text/latex": each._repr_latex_()} for each in BUILT_IN]
    outputs = [nbformat.v4.new_output("display_data", each) for each in data]
    cells = [
        nbformat.v4.new_code_cell("", outputs=outputs[k : k + 20]) for k in range(0, len(data), 20)
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "all.ipynb")
    settings = tmp_path / "settings" / "@jupyterlab" / "notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "ServerApp.port": port,
        "ServerApp.ip": "127.0.0.1",
        "IdentityProvider.token": "test",
        "LabApp.user_settings_dir": tmp_path / "settings",
        "LabApp.workspaces_dir": tmp_path / "workspaces",
        "LabApp.news_url": "None",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    server = subprocess.Popen([*command, *(f"--{k}={v}" for k, v in options.items())], cwd=tmp_path)
    try:
        for _ in range(300):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.2)
        with sync_playwright() as playwright:
            tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            tab.goto(f"http://127.0.0.1:{port}/lab/tree/all.ipynb?token=test")
            count = sum(len(each.sections) for each in explanations) + len(BUILT_IN)
            expect(tab.locator("mjx-container")).to_have_count(count, timeout=120_000)
            assert tab.locator("mjx-merror, [mathcolor=red]").count() == 0
            assert HOSTILE in tab.locator(".jp-OutputArea").first.text_content()
    finally:
        server.terminate()
        server.wait()
