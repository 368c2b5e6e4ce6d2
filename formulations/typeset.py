"""Each formulation's primal and dual in LaTeX, for the notebooks and the manual."""

_HALF_NORM, _QUADRATIC = r"\tfrac12\|w\|^2", r"\tfrac12\beta^\top K\beta"
_SLACKS, _SIGNED = r"\sum_i s_i(\xi_i+\xi_i^*)", r"\beta=y\circ\alpha,\ \ \textstyle\sum_i\beta_i=0"
_TUBE = r"-\varepsilon-\xi_i^*\le y_i-f(x_i)\le\varepsilon+\xi_i,\ \ \xi,\xi^*\ge0"


def _pair(primal: str, primal_rules: str, dual: str, dual_rules: str) -> str:
    return (
        rf"\begin{{aligned}}&\text{{primal}}\quad&\min\ \ &{primal}\\&&\text{{s.t.}}\ \ &{primal_rules}"
        rf"\\[6pt]&\text{{dual}}&\max\ \ &{dual}\\&&\text{{s.t.}}\ \ &{dual_rules}\end{{aligned}}"
    )


def _box(name: str) -> str:
    return rf"\textstyle\sum_i {name}_i=0,\ \ |{name}_i|\le Cs_i"


_BETA = r"\beta"
_HINGE = r"y_if(x_i)\ge1-\xi_i,\ \ \xi\ge0"
_MARGIN_DUAL = rf"\sum_i\alpha_i-{_QUADRATIC}"

HARD_MARGIN = _pair(_HALF_NORM, r"y_if(x_i)\ge1", _MARGIN_DUAL, rf"{_SIGNED},\ \ \alpha\ge0")
C_SVM = _pair(
    rf"{_HALF_NORM}+C\sum_i s_i\xi_i", _HINGE, _MARGIN_DUAL, rf"{_SIGNED},\ \ 0\le\alpha\le Cs"
)
NU_SVM = _pair(
    rf"{_HALF_NORM}-\nu S\rho+\sum_i s_i\xi_i",
    r"y_if(x_i)\ge\rho-\xi_i,\ \ \xi\ge0,\ \ \rho\ge0",
    f"-{_QUADRATIC}",
    rf"{_SIGNED},\ \ 0\le\alpha\le s,\ \ \sum_i\alpha_i\ge\nu S",
)
EPSILON_SVR = _pair(
    rf"{_HALF_NORM}+C{_SLACKS}",
    _TUBE,
    rf"y^\top\beta-\varepsilon\|\beta\|_1-{_QUADRATIC}",
    _box(_BETA),
)
NU_SVR = _pair(
    rf"{_HALF_NORM}+C\Big(\nu S\varepsilon+{_SLACKS}\Big)",
    rf"{_TUBE},\ \ \varepsilon\ge0",
    rf"y^\top\beta-{_QUADRATIC}",
    rf"{_box(_BETA)},\ \ \|\beta\|_1\le C\nu S",
)
LP_SVR = _pair(
    rf"\|\beta\|_1+C{_SLACKS}",
    _TUBE,
    r"y^\top u-\varepsilon\|u\|_1",
    rf"{_box('u')},\ \ \|Ku\|_\infty\le1",
)
NU_LP_SVR = _pair(
    rf"\|\beta\|_1+C\Big(\nu S\varepsilon+{_SLACKS}\Big)",
    rf"{_TUBE},\ \ \varepsilon\ge0",
    r"y^\top u",
    rf"{_box('u')},\ \ \|u\|_1\le C\nu S,\ \ \|Ku\|_\infty\le1",
)
ONE_NORM_SVM = _pair(
    r"\|\beta\|_1+C\sum_i s_i\xi_i",
    _HINGE,
    r"\sum_i\alpha_i",
    r"u=y\circ\alpha,\ \ \textstyle\sum_i u_i=0,\ \ 0\le\alpha\le Cs,\ \ \|Ku\|_\infty\le1",
)
LEAST_SQUARES = _pair(
    rf"{_HALF_NORM}+\tfrac C2\sum_i s_ie_i^2",
    r"e_i=y_i-f(x_i)",
    rf"y^\top\beta-{_QUADRATIC}-\sum_i\tfrac{{\beta_i^2}}{{2Cs_i}}",
    r"\textstyle\sum_i\beta_i=0",
)
_ONE_CLASS_RULES = r"\textstyle\sum_i\beta_i=\nu S,\ \ 0\le\beta\le s"
ONE_CLASS = _pair(
    rf"{_HALF_NORM}-\nu S\rho+\sum_i s_i\xi_i",
    r"w^\top\varphi(x_i)\ge\rho-\xi_i,\ \ \xi\ge0",
    f"-{_QUADRATIC}",
    _ONE_CLASS_RULES,
)
SPHERE = _pair(
    r"\tfrac{\nu S}2\Big(\nu SR^2+\sum_i s_i\zeta_i\Big)",
    r"\|\varphi(x_i)-c\|^2\le R^2+\zeta_i,\ \ \zeta\ge0",
    rf"\tfrac{{\nu S}}2\sum_i\beta_iK_{{ii}}-{_QUADRATIC}",
    _ONE_CLASS_RULES,
)
SPARSE_MIXTURE = _pair(
    rf"{_HALF_NORM}+b",
    r"f(x_i)\ge y_i",
    rf"y^\top\beta-{_QUADRATIC}",
    r"\textstyle\sum_i\beta_i=1,\ \ \beta\ge0",
)
