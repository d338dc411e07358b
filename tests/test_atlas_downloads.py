"""Atlas downloads, against a local HTTP server, and the table of their checksums."""

import hashlib
import http.server
import io
import re
import tarfile
import threading
from dataclasses import replace
from urllib.request import urlopen

import pytest

from steode.atlases import builtin
from steode.atlases import cache as cache_module
from steode.atlases.cache import Download, fetch_files
from steode.atlases.catalogue import BUILT_IN
from steode.atlases.downloads import DOWNLOADS
from steode.errors import InputError

CONTENT = b"1\tPrecentral_L\n" * 100


def compute_checksum(content, algorithm="sha256"):
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


def build_archive(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        body, status, headers = self.server.responses[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}"
        self.responses = {}
        self.request_count = 0

    def add_response(self, body, status=200, headers=None):
        """Return a new URL that serves `body`."""
        path = f"/{len(self.responses)}"
        if headers is None:
            headers = {"Content-Length": len(body)}
        self.responses[path] = body, status, headers
        return self.base_url + path


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A local server, which is the only host that a download may contact."""

    def open_local_url(url, **options):
        assert url.startswith(f"{local_server.base_url}/")
        return urlopen(url, **options)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(cache_module, "urlopen", open_local_url)
    with Server() as local_server:
        threading.Thread(target=local_server.serve_forever, args=(0.01,), daemon=True).start()
        yield local_server
        local_server.shutdown()


def build_download(*urls, **options):
    return Download("atlas/table.txt", urls, compute_checksum(CONTENT), **options)


def capture_failure(cache_directory, *downloads):
    """Return the error message of `fetch_files`, and assert that it wrote no file."""
    with pytest.raises(InputError) as error:
        fetch_files(cache_directory, downloads)
    assert list_files(cache_directory) == []
    return str(error.value)


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_valid_file_is_downloaded_once(server, tmp_path, algorithm):
    urls = (server.add_response(CONTENT),)
    download = Download("atlas/table.txt", urls, compute_checksum(CONTENT, algorithm))
    for _ in range(2):
        assert fetch_files(tmp_path, [download]) == [tmp_path / "atlas/table.txt"]
    assert [path.read_bytes() for path in list_files(tmp_path)] == [CONTENT]
    assert server.request_count == 1


def test_redirect_is_followed(server, tmp_path):
    url = server.add_response(b"", 302, {"Location": server.add_response(CONTENT)})
    assert fetch_files(tmp_path, [build_download(url)])[0].read_bytes() == CONTENT


def test_existing_file_is_not_verified(server, tmp_path):
    (tmp_path / "atlas").mkdir()
    (tmp_path / "atlas/table.txt").write_bytes(b"repackaged")
    (path,) = fetch_files(tmp_path, [build_download(server.add_response(CONTENT))])
    assert path.read_bytes() == b"repackaged"
    assert server.request_count == 0


def test_mismatch_names_file_source_digests_and_fix(server, tmp_path):
    url = server.add_response(b"altered")
    message = capture_failure(tmp_path, build_download(url))
    assert message.startswith(f"{tmp_path}/atlas/table.txt: ")
    assert (
        f"{url}: checksum mismatch: expected {compute_checksum(CONTENT)}, "
        f"received {compute_checksum(b'altered')}"
    ) in message
    assert "atlas_cache" in message


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        (CONTENT[:10], {"Content-Length": 1500}, "truncated after 10 of 1500 bytes"),
        (b"5dc\r\n" + CONTENT[:10], {"Transfer-Encoding": "chunked"}, "IncompleteRead"),
        (CONTENT[:10], {}, "checksum mismatch"),
    ],
    ids=["content_length", "chunked", "no_length"],
)
def test_truncated_response_is_rejected(server, tmp_path, body, headers, expected):
    url = server.add_response(body, headers=headers)
    assert expected in capture_failure(tmp_path, build_download(url))


@pytest.mark.parametrize(("body", "status"), [(b"", 404), (b"altered", 200)])
def test_second_url_is_used_if_first_fails(server, tmp_path, body, status):
    download = build_download(server.add_response(body, status), server.add_response(CONTENT))
    assert fetch_files(tmp_path, [download])[0].read_bytes() == CONTENT


def test_error_lists_each_url_and_each_missing_file(server, tmp_path):
    urls = server.add_response(b"", 404), server.add_response(b"", 503)
    download = build_download(*urls)
    message = capture_failure(tmp_path, download, replace(download, path="atlas/image.nii"))
    assert re.search(f"{urls[0]}: .*404.*\n  {urls[1]}: .*503", message)
    assert f"to {tmp_path}/atlas/image.nii" in message


def test_unwritable_cache_is_an_input_error(server, tmp_path):
    (tmp_path / "atlas").touch()
    with pytest.raises(InputError, match=r"(?s)Not a directory.*atlas_cache"):
        fetch_files(tmp_path, [build_download(server.add_response(CONTENT))])


@pytest.mark.parametrize("prefix", ["", "./"])
def test_archive_members_are_extracted_from_one_request(server, tmp_path, prefix):
    members = {"aal/a.nii": b"image", "aal/a.xml": b"table"}
    archived = {prefix + name: content for name, content in members.items()}
    urls = (server.add_response(build_archive(archived | {"readme.txt": b"unused"})),)
    downloads = [
        Download(name, urls, compute_checksum(content), archive_member=name)
        for name, content in members.items()
    ]
    paths = fetch_files(tmp_path, downloads)
    assert [path.read_bytes() for path in paths] == list(members.values())
    assert sorted(list_files(tmp_path)) == paths
    assert server.request_count == 1


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (build_archive({"table.txt": b"altered"}), "checksum mismatch"),
        (build_archive({"other.txt": CONTENT}), "no member table.txt"),
        (build_archive({"table.txt": CONTENT})[:-20], "not a valid .tar.gz"),
        (b"<html>Sign in</html>", "not a valid .tar.gz"),
    ],
    ids=["altered_member", "missing_member", "truncated", "html"],
)
def test_invalid_archive_is_rejected(server, tmp_path, body, expected):
    download = build_download(server.add_response(body), archive_member="table.txt")
    assert expected in capture_failure(tmp_path, download)


def test_size_limit(server, tmp_path, monkeypatch):
    download = build_download(server.add_response(CONTENT))
    archive_url = server.add_response(build_archive({"table.txt": CONTENT}))
    monkeypatch.setattr(cache_module, "MAX_DOWNLOAD_BYTES", len(CONTENT) - 1)
    assert "response exceeds the limit of 1499 bytes" in capture_failure(tmp_path, download)
    assert "decompressed archive exceeds the limit" in capture_failure(
        tmp_path, build_download(archive_url, archive_member="table.txt")
    )
    monkeypatch.setattr(cache_module, "MAX_DOWNLOAD_BYTES", len(CONTENT))
    assert fetch_files(tmp_path, [download])[0].read_bytes() == CONTENT


def test_download_requires_checksum_or_validator():
    with pytest.raises(ValueError, match="`checksum` or `validate`"):
        Download("atlas/table.txt", ())


def test_every_downloaded_atlas_has_entries():
    assert DOWNLOADS.keys() == BUILT_IN.keys() - {"dk82", "conn132"}
    checksums = []
    for name, downloads in DOWNLOADS.items():
        assert len(downloads) == 2 + BUILT_IN[name].on_surface
        for download in downloads:
            assert all(url.startswith("https://") for url in download.urls)
            if not re.fullmatch(r"schaefer_2018/.*\.dlabel\.nii", download.path):
                assert re.fullmatch("sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", download.checksum)
                checksums.append(download.checksum)
    assert len(set(checksums)) == len(checksums) == 25


@pytest.mark.parametrize("surface", [False, True])
def test_glasser_reference_files_match_checksums(server, data, tmp_path, monkeypatch, surface):
    downloads = []
    for download in DOWNLOADS["glasser360"]:
        url = server.add_response((data / "atlases" / download.path).read_bytes())
        downloads.append(replace(download, urls=(url,)))
    monkeypatch.setitem(DOWNLOADS, "glasser360", downloads)
    atlas = builtin.load("glasser360", tmp_path, surface=surface)
    assert len(atlas.regions) == 360
    assert (atlas.surface is not None) == surface
    assert len(list_files(tmp_path)) == 2 + surface


@pytest.mark.filterwarnings("ignore:Extension size")
def test_schaefer_dlabel_is_validated(server, data, tmp_path):
    def serve_dlabel(atlas_name, body):
        return replace(DOWNLOADS[atlas_name][-1], urls=(server.add_response(body),))

    content = next(data.glob("atlases/schaefer/*-400Parcels*.dlabel.nii")).read_bytes()
    for atlas_name, body, expected in [
        ("schaefer400", b"<html>Sign in</html>" * 100, "not a complete CIFTI"),
        ("schaefer400", b"", "not a complete CIFTI"),
        ("schaefer400", content[:10_000], "not a complete CIFTI"),
        ("schaefer400", content[:-4], "not a complete CIFTI"),
        ("schaefer400", content.replace(b">17Networks", b">07Networks"), "'17Networks_'"),
        ("schaefer300", content, "labels 1 to 300"),
        ("schaefer500", content, "labels 1 to 500"),
    ]:
        assert expected in capture_failure(tmp_path, serve_dlabel(atlas_name, body))
    assert fetch_files(tmp_path, [serve_dlabel("schaefer400", content)])[0].read_bytes() == content
