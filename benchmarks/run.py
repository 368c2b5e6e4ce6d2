"""Speed and memory beside scikit-learn and scikit-learn-intelex, on Linux.

    python benchmarks/run.py [--data FOLDER] [--only main --only small ...]

Writes a Markdown table for each part, and a figure of time against gap.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import analysis
import classic
import click
import derived
import large
import literature
import measure
import numpy as np
import races
import shapes
from measure import isolated

PEERS = ["scikit-learn", *(["intelex"] if importlib.util.find_spec("sklearnex") else [])]


SEARCH_PATIENCE = {"scikit-learn": 120, "intelex": 20}  # seconds


def with_means(table):
    ratios = [key for key in table[0] if key.endswith("×")]
    means = {key: geometric_mean(row[key] for row in table) for key in ratios}
    return [*table, {next(iter(table[0])): "geometric mean", **means}]


def peer_fit(program, workload):
    """intelex gets the better of dense and sparse input. The second is stopped once it has lost."""
    began, dense = time.perf_counter(), program == "intelex"
    results = [isolated(measure.fit, program, workload, {}, dense, True)]
    if dense and hasattr(workload.X, "toarray"):
        limit = 1.5 * (time.perf_counter() - began)
        results += filter(
            None, [isolated(measure.fit, program, workload, {}, False, True, limit=limit)]
        )
    best = min(results, key=lambda result: result["fit"])
    return best | {"predict": min(result["predict"] for result in results)}


def main_part(folder, out):
    import workloads

    fits, predictions, points = [], [], {}
    for workload in workloads.main_workloads(folder):
        ours = isolated(measure.fit, "dualgap", workload, {}, False, True)
        tight = [isolated(measure.fit, "dualgap", workload, {"gap": gap}) for gap in (1e-6, 1e-9)]
        peers = {program: peer_fit(program, workload) for program in PEERS}
        points[workload.name] = {
            "dualgap": [ours, *tight],
            **{name: [p] for name, p in peers.items()},
        }
        row = {"workload": workload.name, "fit s": ours["fit"], "gap": ours["gap"]}
        other = {"workload": workload.name, "predict s": ours["predict"]}
        for name, peer in peers.items():
            row |= {f"{name} ×": peer["fit"] / ours["fit"], f"{name} gap": peer["gap"]}
            other[f"{name} ×"] = peer["predict"] / ours["predict"]
        row |= {"× floor": ours["fit"] / ours.get("floor", float("nan"))}
        row |= {"gap 1e-6 s": tight[0]["fit"]}
        other["one row ×"] = peers["scikit-learn"]["one row"] / ours["one row"]
        other |= {"peak MB": max(each["peak"] for each in (ours, *tight))}
        other |= {f"{name} MB": peer["peak"] for name, peer in peers.items()}
        fits.append(row)
        predictions.append(other)
        click.echo(f"  {row}\n  {other}", err=True)
    draw(points, out / "time-against-gap.png")
    return [with_means(fits), with_means(predictions)]


def draw(points, path):
    import matplotlib.pyplot as plt

    rows = -(-len(points) // 4)
    figure, axes = plt.subplots(
        rows, min(4, len(points)), figsize=(12, 2.8 * rows), squeeze=False, layout="constrained"
    )
    for ax, (name, programs) in zip(axes.flat, points.items(), strict=False):
        for (program, results), marker in zip(programs.items(), "os^", strict=False):
            results = sorted(results, key=lambda result: result["gap"])
            ax.loglog(
                [max(r["gap"], 1e-16) for r in results],
                [r["fit"] for r in results],
                marker=marker,
                label=program,
            )
        ax.set(title=name, xlabel="relative gap", ylabel="fit seconds")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=90)


def tight_part(folder, out):
    import workloads

    row = {"workload": "gap 1e-9 ÷ default tol"}
    for workload in workloads.main_workloads(folder):
        tight, default = isolated(measure.tight_and_default, workload)
        row[workload.name] = tight / default
    return [[row]]


def paths_part(folder, out):
    import workloads

    table = []
    for workload in workloads.other_paths(folder):
        ours = isolated(measure.fit, "dualgap", workload, {})
        for program in ["scikit-learn", *(["LinearSVC"] if workload.name == "linear" else [])]:
            peer = isolated(measure.fit, program, workload, {})
            table.append({
                "path": workload.name, "rows": len(workload.y), "fit s": ours["fit"], "gap": ours["gap"],
                "peer": program, "peer s": peer["fit"], "peer gap": peer["gap"], "×": peer["fit"] / ours["fit"],
            })  # fmt: skip
    return [table]


def small_part(folder, out):
    import workloads

    problems, table = workloads.small_problems(folder), {}
    # In turns, so that a busy spell on the machine does not fall on one side only.
    turns = [
        [isolated(measure.small_fits, name, problems) for name in ("dualgap", "scikit-learn")]
        for _ in range(3)
    ]
    ours, theirs = np.min(turns, axis=0)
    for problem, a, b in zip(problems, ours, theirs, strict=True):
        row = table.setdefault(problem.name, {"ms, ours / scikit-learn": problem.name})
        row[f"{len(problem.y)} rows"] = f"{1e3 * a:.1f} / {1e3 * b:.1f}"
    return [list(table.values())]


def scaling_part(folder, out):
    import workloads

    main = workloads.main_workloads(folder)
    threads = isolated(measure.two_threads, main[0])
    memory = [
        {
            "workload": each.name,
            "rows": rows,
            "fit s": result["fit"],
            "MB added by the fit": result["added"],
        }
        for each in main[:: max(len(main) // 2, 1)]
        for rows in (len(each.y) // 10, len(each.y))
        for result in [isolated(measure.fit, "dualgap", each.first(rows), {})]
    ]
    return [
        threads,
        memory,
    ]


def startup_part(folder, out):
    def seconds(code, **environment):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", code],
            check=True,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,
            capture_output=True,
        )
        return time.perf_counter() - start

    data = "import numpy as np; X = np.random.default_rng(0).random((3000, 4)); y = X[:, 0] > X[:, 1]; "
    small = data + "from dualgap.svm import SVC; SVC().fit(X[:200], y[:200])"
    everything = small + "; SVC().fit(X, y); SVC(C=1e6, gap=1e-6).fit(X.round(1), y)"
    plain = data + "import dualgap as d; "
    plain += "d.solve(d.formulations.CSVM(), X[:200], y[:200], kernel=d.kernels.RBF())"
    seconds("import dualgap.svm, sklearn.svm")  # Python's own bytecode is not being timed
    with tempfile.TemporaryDirectory() as cache:
        compiling = seconds(everything, NUMBA_CACHE_DIR=cache) - seconds(
            everything, NUMBA_CACHE_DIR=cache
        )
        programs = {
            "import dualgap s": "import dualgap",
            "small solve s": plain,
            "small SVC fit s": small,
            "scikit-learn's s": small.replace("dualgap", "sklearn"),
            "import sklearn.base s": "import sklearn.base",
        }
        turns = [
            [seconds(code, NUMBA_CACHE_DIR=cache) for code in programs.values()] for _ in range(5)
        ]
    row = dict(zip(programs, map(min, zip(*turns, strict=True)), strict=True))
    return [[row | {"compiling everything s": compiling}]]


def lp_part(folder, out):
    import workloads

    from dualgap import datasets

    X, y = datasets.diabetes() if folder is None else workloads.read(folder, "abalone")
    ours = isolated(measure.linear_program, "generation", X, y)
    row, limit = {"rows": len(y), "generation s": ours}, max(15 * ours, 20)
    for solver in ("highs-primal", "highs-dual"):
        whole = isolated(measure.linear_program, solver, X, y, limit=limit)
        row[f"{solver} ×"] = whole / ours if whole else f"over {limit / ours:.0f} (stopped)"
    return [[row]]


def search_part(folder, out):
    import workloads

    if folder is None:
        digits = workloads.digits().first(500)
        sets = {"digits": (digits.X, digits.y)}
    else:
        sets = {n: workloads.read(folder, n, scaled=True) for n in ("vehicle", "svmguide1", "dna")}
    table = []
    for name, (X, y) in sets.items():
        seconds, scores = isolated(measure.search, "dualgap", X, y, 500)
        peers = {p: isolated(measure.search, p, X, y, SEARCH_PATIENCE[p]) for p in PEERS}
        row = {"data": name, "search s": seconds}
        row |= {f"{program} ×": peer[0] / seconds for program, peer in peers.items()}
        theirs = peers["scikit-learn"][1]
        row["largest score difference"] = "" if theirs is None else abs(scores - theirs).max()
        row["stopped early"] = ", ".join(p for p, peer in peers.items() if peer[1] is None)
        table.append(row)
        click.echo(f"  {row}", err=True)
    return [with_means(table)]


PARTS = {
    "main": main_part,
    "tight": tight_part,
    "search": search_part,
    "paths": paths_part,
    "linear": shapes.linear_part,
    "classes": shapes.classes_part,
    "wide": shapes.wide_part,
    "small-nu": shapes.small_nu_part,
    "analysis": analysis.analysis_part,
    "small": small_part,
    "scaling": scaling_part,
    "startup": startup_part,
    "lp": lp_part,
    "alone": derived.alone_part,
    "risks": derived.risks_part,
    "clarabel": derived.clarabel_part,
    "catalogue": derived.catalogue_part,
    "own-search": derived.own_search_part,
    "million": derived.million_part,
    "literature": literature.literature_part,
    "races": races.races_part,
    "classic": classic.classic_part,
    "cross-check": large.cross_check_part,
    "cg": large.cg_part,
    "exact": large.exact_part,
    "low-rank": large.low_rank_part,
    "nystroem": large.nystroem_part,
    "dask": large.dask_part,
}


def markdown(rows):
    def cell(value):
        if not isinstance(value, float):
            return str(value)
        return (
            ""
            if value != value
            else f"{value:.0f}"
            if value >= 100
            else f"{value:.3g}"
            if value > 5e-3
            else f"{value:.1e}"
        )

    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([cell(row.get(key, "")) for key in rows[0]] for row in rows),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


@click.command(help=__doc__)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of LIBSVM files, NAME.xz.",
)
@click.option("--only", type=click.Choice(list(PARTS)), multiple=True)
@click.option(
    "--out", type=click.Path(path_type=Path), default="results/benchmarks", show_default=True
)
def run(data, only, out):
    out.mkdir(parents=True, exist_ok=True)
    for name in only or PARTS:
        click.echo(f"## {name}\n")
        text = "\n".join(map(markdown, PARTS[name](data, out)))
        (out / f"{name}.md").write_text(text, encoding="utf-8")
        click.echo(text)


if __name__ == "__main__":
    run()
