"""Reading text, plain or compressed, and writing files whole or not at all."""

import importlib
import io
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from dualgap._support.resources import free_memory
from dualgap.errors import InputError, TooLargeError

PathLike = str | os.PathLike[str]
# Imported on use, because some builds of Python lack them.
_OPENERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
# Parsing a text takes several times its size in memory.
LARGEST_TEXT, _BYTES_PER_CHARACTER = 2 * 10**9, 8


def inner_suffix(path: PathLike) -> str:
    """The file's type, under any compression: ".csv" for data.csv.gz."""
    name = Path(path)
    return (name.with_suffix("") if name.suffix.lower() in _OPENERS else name).suffix.lower()


def read_text(path: PathLike) -> str:
    limit = min(LARGEST_TEXT, free_memory() // _BYTES_PER_CHARACTER)
    try:
        module = importlib.import_module(_OPENERS.get(Path(path).suffix.lower(), "io"))
    except ImportError as error:
        raise InputError(f"this Python cannot expand {path}: {error}") from None
    with module.open(path, "rt", encoding="utf-8-sig") as file:
        try:
            pieces = list(islice(iter(partial(file.read, 10**6), ""), limit // 10**6 + 1))
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8, "
                "or if it is compressed give it its .gz, .bz2 or .xz ending"
            ) from None
        except (EOFError, OSError, zlib.error, getattr(module, "LZMAError", OSError)) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
    if sum(map(len, pieces)) > limit // 10**6 * 10**6:
        raise TooLargeError(
            f"{path} holds more than {limit / 1e6:,.0f} MB of text, once expanded. The limit is an "
            f"eighth of the free memory, and at most {LARGEST_TEXT / 1e6:,.0f} MB"
        )
    return "".join(pieces)


def check_writable(path: PathLike) -> None:
    """Fail now rather than after the work."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    if not target.exists() and not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {target.parent} is missing or read-only")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """The old file stays until the new one is complete and on disk."""
    target = Path(path).resolve()
    stream = Path(path).absolute().parts[1:2] in (("dev",), ("proc",)) and target != Path(path)
    if not stream:
        check_writable(path)
    if stream or (target.exists() and not (target.is_file() and os.access(target.parent, os.W_OK))):
        # Such as /dev/stdout, or a file in a read-only folder: it can be written but not replaced.
        yield (whole := io.BytesIO())
        Path(path).write_bytes(whole.getvalue())
        return
    unfinished = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with open(unfinished, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            unfinished.chmod(target.stat().st_mode)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
