"""Text files in, and files out that appear whole or not at all."""

import fcntl
import glob
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from steode.errors import InputError

MAX_TEXT_BYTES = 500_000_000


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{path}: over the limit of {MAX_TEXT_BYTES // 10**6} MB for a text file. "
                "Keep only the columns you need."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: invalid JSON ({error}). Correct the file.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object in braces. Correct the file.")
    return content


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def list_paths(inputs: Mapping[str, str | Sequence[str]]) -> list[str]:
    """Flatten a job's inputs, which give a path or a list of paths for each role."""
    groups = ([paths] if isinstance(paths, str) else paths for paths in inputs.values())
    return [path for paths in groups for path in paths]


def sidecar(path: Path, extension: str = ".json") -> Path:
    """The file beside `path` with the same name and another extension."""
    return path.with_name(Path(path.name.removesuffix(".gz")).stem + extension)


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """An empty hidden folder beside `target`, from which files can be renamed into place.

    It replaces any that a killed run left, and shares no name with a job that outlived that run.
    """
    for stale in target.parent.glob(f".{glob.escape(target.name)}.*.part"):
        shutil.rmtree(stale, ignore_errors=True)
    folder = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes `target` only if the block succeeds."""
    with staging(target) as folder:
        yield folder / target.name
        os.replace(folder / target.name, target)


def lock(path: Path) -> IO[str]:
    """Hold `path` for as long as the returned file is open. A kill releases it, as it would not
    release Snakemake's own lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"{path.parents[1]}: another run is writing here. Wait, or use another output_dir."
        ) from None
    except OSError as error:
        print(f"steode: {path} cannot be locked ({error.strerror}). Start no second run on it.")
    return file
