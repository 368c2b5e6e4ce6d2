"""The exercises' checks accept right answers only, and give no false reason for a wrong one."""

import re

import numpy as np
import pytest
from course_answers import RIGHT, WRONG
from exercises import EXERCISES, marking, verdict
from support import ROOT

SOLUTIONS = {
    name: path
    for path in (ROOT / "notebooks" / "solutions").glob("*.py")
    for name in re.findall(r"^(?:def|class) (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
}


def answer(name, old="", new=""):
    source = SOLUTIONS[name].read_text(encoding="utf-8")
    assert old in source
    exec(source.replace(old, new), names := {})
    return names[name]


def test_every_check_meets_five_wrong_answers():
    # Those of notebook 15 are in test_prior_knowledge_checks.py.
    names = {name for name in EXERCISES if not SOLUTIONS[name].name.startswith("15-")}
    assert {name for name, answers in WRONG.items() if len(answers) >= 5} == names


@pytest.mark.parametrize(("name", "old", "new"), [(name, "", "") for name in WRONG] + RIGHT)
def test_a_right_answer_passes(name, old, new):
    assert re.fullmatch(r"Correct, on all ([3-9]|\d\d) inputs\.", verdict(answer(name, old, new)))


@pytest.mark.parametrize(
    ("name", "old", "new", "words"), [(name, *each) for name in WRONG for each in WRONG[name]]
)
def test_a_wrong_answer_gets_a_true_hint_or_none(name, old, new, words):
    said, general = verdict(answer(name, old, new)), EXERCISES[name].hint
    assert said.startswith("Not yet. For")
    if words is None:
        assert said.endswith(f"\n{general}")
    else:
        assert words in said.removesuffix(general)


@pytest.mark.parametrize("name", sorted(set(WRONG) - {"WithDual", "WithBox"}))
def test_a_careless_answer_is_told_what_was_expected(name):
    right, first = answer(name), EXERCISES[name].cases()[0].arguments
    careless = {
        "return": lambda *_: None,
        "expected": lambda *_: 0,
        "was expected": lambda *_: np.zeros((2, 1, 7)),
        "Not yet": lambda *_: right(*first),
    }
    for words, wrong in careless.items():
        wrong.__name__ = name
        assert words in verdict(wrong)
        assert "raised" not in verdict(wrong)


def test_a_wrong_value_stands_beside_the_right_one():
    said = verdict(answer("width", "2 / np", "-2 / np"))
    assert re.search(r"you gave -([\d.]+), and \1 was expected.\nThe sign is flipped", said)


def test_a_slip_that_fits_one_input_by_chance_is_not_named(monkeypatch):
    monkeypatch.setattr(marking, "EXERCISES", {})

    @marking.exercise("Multiply three times.")
    def cube():
        return (marking.Case(str(x), (x,), x**3, {"That is the square.": x**2}) for x in (3, 5))

    for wrong, hint in ((lambda x: x * x, "the square."), (lambda x: 3 * x, "three times.")):
        wrong.__name__ = "cube"
        assert verdict(wrong).endswith(hint)
