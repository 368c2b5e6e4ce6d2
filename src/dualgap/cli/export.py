"""`dualgap export`"""

import click

from dualgap.cli import options


@click.command()
@click.argument("model_file", type=options.EXISTING_FILE)
@click.argument("output_file")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["onnx", "libsvm"]),
    help="[default: onnx if OUTPUT_FILE ends in .onnx, otherwise libsvm]",
)
def export(model_file: str, output_file: str, file_format: str | None) -> None:
    """Write a model for ONNX Runtime or for svm-predict, which need no dualgap."""
    from dualgap.files.models import load, save

    options.check_distinct(output_file, model_file)
    usual = "onnx" if output_file.lower().endswith(".onnx") else "libsvm"
    save(load(model_file), output_file, format=file_format or usual)
