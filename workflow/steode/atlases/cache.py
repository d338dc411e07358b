"""The atlas cache: download missing files, verify them and write them atomically."""

import functools
import gzip
import hashlib
import io
import os
import tarfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from steode.errors import InputError
from steode.files import whole

TIMEOUT_SECONDS = 30
MAX_DOWNLOAD_BYTES = 100_000_000
"""The limit for a response body and, separately, for a decompressed archive."""


class SourceError(Exception):
    """A URL did not provide the expected file. The message gives the cause."""


@dataclass(frozen=True)
class Download:
    """A file of the cache, with its sources and either its checksum or its validator."""

    path: str
    """Relative to the cache directory."""
    urls: tuple[str, ...]
    """Tried in order, until one provides the expected file."""
    checksum: str | None = None
    """`algorithm:hexdigest` of the file itself, not of the archive that contains it."""
    archive_member: str | None = None
    """The name of the file in the `.tar.gz` archive at `urls`; None if they serve the file."""
    validate: Callable[[Path], None] | None = None
    """Raises `SourceError` if the content is invalid. Required if `checksum` is None."""

    def __post_init__(self) -> None:
        if not (self.checksum or self.validate):
            raise ValueError(f"{self.path}: either `checksum` or `validate` is required")


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "steode", "atlases")


def fetch_files(cache_directory: Path, downloads: Sequence[Download]) -> list[Path]:
    """Return the path of each of `downloads` in `cache_directory`, downloading missing files.

    Existing files are not verified, because users may fill the cache with repackaged copies.
    """
    missing = [entry for entry in downloads if not (cache_directory / entry.path).is_file()]
    read_url = functools.cache(_read_url)  # members of one archive share one request
    for index, download in enumerate(missing):
        try:
            _download_file(download, cache_directory / download.path, read_url)
        except (SourceError, OSError) as error:
            raise InputError(
                f"{cache_directory / download.path}: the download failed, and the file was not "
                f"saved.\n{error}\n{_format_instructions(cache_directory, missing[index:])}"
            ) from None
    return [cache_directory / download.path for download in downloads]


def _download_file(download: Download, target: Path, read_url: Callable[[str], bytes]) -> None:
    """Write `target` from the first URL that passes verification, or raise `SourceError`."""
    failures = []
    for url in download.urls:
        try:
            content = read_url(url)
            if download.archive_member:
                content = _extract_member(content, download.archive_member)
            if download.checksum:
                _verify_checksum(content, download.checksum)
            with whole(target) as temporary_path:
                temporary_path.write_bytes(content)
                if download.validate:
                    download.validate(temporary_path)
        except SourceError as error:
            failures.append(f"  {url}: {error}")
        else:
            return
    raise SourceError("\n".join(failures))


def _read_url(url: str) -> bytes:
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = _read_limited(response.read, "response")
            # `read(size)` does not raise if the body is shorter than its Content-Length.
            if response.length:
                raise SourceError(
                    f"the response was truncated after {len(content)} of "
                    f"{len(content) + response.length} bytes"
                )
    except (OSError, HTTPException) as error:
        raise SourceError(f"{type(error).__name__}: {error}") from None
    return content


def _read_limited(read: Callable[[int], bytes], description: str) -> bytes:
    content = read(MAX_DOWNLOAD_BYTES + 1)
    if len(content) > MAX_DOWNLOAD_BYTES:
        raise SourceError(f"the {description} exceeds the limit of {MAX_DOWNLOAD_BYTES} bytes")
    return content


def _extract_member(compressed_archive: bytes, member_name: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(compressed_archive)) as stream:
            tar_content = _read_limited(stream.read, "decompressed archive")
        with tarfile.open(fileobj=io.BytesIO(tar_content), mode="r:") as archive:
            for member in archive:
                name = member.name.removeprefix("./")
                if name == member_name and (file := archive.extractfile(member)):
                    return _read_limited(file.read, "archive member")
    except (OSError, EOFError, KeyError, zlib.error, tarfile.TarError) as error:
        raise SourceError(f"not a valid .tar.gz archive ({error})") from None
    raise SourceError(f"the archive has no member {member_name}")


def _verify_checksum(content: bytes, expected: str) -> None:
    algorithm = expected.partition(":")[0]
    actual = f"{algorithm}:{hashlib.new(algorithm, content, usedforsecurity=False).hexdigest()}"
    if actual != expected:
        raise SourceError(
            f"checksum mismatch: expected {expected}, received {actual}. Either a proxy altered "
            "the response or the source has changed."
        )


def _format_instructions(cache_directory: Path, downloads: Sequence[Download]) -> str:
    lines = ["Run again or, on a machine with internet access, download and copy"]
    for download in downloads:
        prefix = f"{download.archive_member} in " if download.archive_member else ""
        lines.append(f"  {prefix}{' or '.join(download.urls)}")
        lines.append(f"    to {cache_directory / download.path}")
        if download.checksum:
            lines.append(f"    if its checksum is {download.checksum}")
    lines.append("Or set `atlas_cache` to a directory that contains these files.")
    return "\n".join(lines)
