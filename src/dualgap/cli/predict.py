"""`dualgap predict`, with the arguments of `svm-predict`."""

from typing import Any

import click

from dualgap.cli import options
from dualgap.errors import InputError


def _as_text(label: str) -> str:
    """Quote a label that would split its line, and defuse one that a spreadsheet would run."""
    if (
        label.startswith(("=", "+", "-", "@"))
        and len(label) > 1
        and not label[1:].replace(".", "").isdecimal()
    ):
        label = f"'{label}"
    return (
        '"' + label.replace('"', '""') + '"' if any(mark in label for mark in ' ,;"\t\n') else label
    )


@click.command()
@click.argument("test_file", type=options.EXISTING_FILE)
@click.argument("model_file", type=options.EXISTING_FILE)
@click.argument("output_file")
@click.option(
    "-b",
    "--probability",
    type=options.SWITCH,
    default=0,
    show_default=True,
    help="Write probability estimates too.",
)
@click.option("-q", "--quiet", is_flag=True)
@options.table_options
def predict(
    test_file: str, model_file: str, output_file: str, probability: int, quiet: bool, **table: Any
) -> None:
    """Predict with a dualgap or LIBSVM model, as svm-predict does.

    A table's columns are matched by name, and it need not have labels.
    """
    from sklearn.base import is_regressor

    from dualgap._support.storage import check_writable, write_text
    from dualgap.cli import scoring
    from dualgap.cli.inputs import load_estimator, read_for_model
    from dualgap.files.models import final_step

    check_writable(output_file)
    options.check_distinct(output_file, test_file, model_file)
    model = load_estimator(model_file)
    X, y = read_for_model(test_file, model, table)
    fitted, said = final_step(model)._model, []
    labelling = fitted.labelling
    if probability and (labelling.sigmoids if labelling else fitted.noise_scale) is None:
        raise InputError(f"{model_file} has no probability estimates; train it with -b 1")

    def text(label: Any) -> str:
        return _as_text(label) if isinstance(label, str) else scoring.label_text(label)

    if probability and labelling:
        chances = model.predict_proba(X)
        predicted = labelling.best(chances)
        lines = [" ".join(["labels", *map(text, labelling.classes[labelling.priority])])]
        rows = zip(predicted, chances[:, labelling.priority], strict=True)
        lines += [
            " ".join([text(label), *(f"{chance:g}" for chance in row)]) for label, row in rows
        ]
    else:
        predicted = model.predict(X)
        lines = [text(label) for label in predicted]
        said += [scoring.noise_lines(fitted.noise_scale)] if probability else []
    if y is not None:
        said += scoring.test_lines(predicted, y, regression=is_regressor(model))
    write_text(output_file, "\n".join(lines) + "\n")
    if said and not quiet:
        click.echo("\n".join(said))
