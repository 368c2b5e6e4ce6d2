"""Reading text, plain or compressed, and writing files whole or not at all."""

import bz2
import gzip
import lzma
import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from dualgap.errors import InputError

PathLike = str | os.PathLike[str]
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def inner_suffix(path: PathLike) -> str:
    """The file's type, under any compression: ".csv" for data.csv.gz."""
    name = Path(path)
    return (name.with_suffix("") if name.suffix.lower() in _OPENERS else name).suffix.lower()


def read_text(path: PathLike) -> str:
    with _OPENERS.get(Path(path).suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            return file.read()
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8, "
                "or if it is compressed give it its .gz, .bz2 or .xz ending"
            ) from None
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"{path} cannot be read: {error}") from None


def check_writable(path: PathLike) -> None:
    """Fail now rather than after the work."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.exists() and not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {target.parent} is missing or read-only")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """The old file stays until the new one is complete and on disk."""
    if Path(path).exists() and not Path(path).is_file():  # such as /dev/stdout, not to be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    check_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
