import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from gtbench import GtbenchError
from gtbench.data.catalog import open_dataset
from gtbench.data.download import Source, fetch
from helpers import DATA, write_graph


@pytest.fixture
def content(empty_cache, monkeypatch):
    monkeypatch.delenv("GTBENCH_MIRROR", raising=False)
    return Path(write_graph("original.npz")).read_bytes()


@pytest.fixture
def server(monkeypatch):
    """Serves `answers[path]` = (body, stated length) on the loopback address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, length = running.answers.get(self.path, (b"", None))
            self.send_response(404 if length is None else 200)
            self.send_header("Content-Length", str(length or 0))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("GTBENCH_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.answers, running.url = {}, f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def load(content, *urls, extra=""):
    checksum = hashlib.sha256(content).hexdigest()
    sources = "".join(f'[[sources]]\nurl = "{url}"\nfiles = {{ "g.npz" = "{checksum}" }}\n' for url in urls)
    Path("remote.toml").write_text(f'reader = "npz"\n{extra}\n{sources}')
    return open_dataset("remote.toml", {}).graph


def test_without_a_network_the_message_says_what_to_put_where(content, empty_cache):
    with pytest.raises(GtbenchError) as caught:
        load(content, "http://127.0.0.1/files")
    message = str(caught.value)
    assert all(part in message for part in ("g.npz", "http://127.0.0.1/files", str(empty_cache / "remote")))
    assert "\n" not in message
    (empty_cache / "remote").mkdir()
    (empty_cache / "remote" / "g.npz").write_bytes(content)
    assert load(content, "http://127.0.0.1/files").content_hash == DATA.content_hash


@pytest.mark.parametrize("fault", ["error page", "half a file", "dropped connection"])
def test_a_bad_download_is_refused_and_a_retry_works(content, server, empty_cache, fault):
    body = b"<html>Rate limit</html>" if fault == "error page" else content[: len(content) // 2]
    server.answers["/g.npz"] = (body, len(content) if fault == "dropped connection" else len(body))
    with pytest.raises(GtbenchError, match="connection" if fault == "dropped connection" else "wrong checksum"):
        load(content, server.url)
    assert [path for path in empty_cache.rglob("*") if path.is_file() and path.suffix != ".lock"] == []
    server.answers["/g.npz"] = (content, len(content))
    assert load(content, server.url).content_hash == DATA.content_hash


def test_the_next_source_is_used_when_one_is_gone(content, server):
    server.answers["/second/g.npz"] = (content, len(content))
    assert load(content, f"{server.url}/first", f"{server.url}/second").content_hash == DATA.content_hash


def test_a_mirror_may_be_an_address(content, server, monkeypatch):
    monkeypatch.setenv("GTBENCH_MIRROR", f"{server.url}/mirror/")
    server.answers["/mirror/remote/g.npz"] = (content, len(content))
    assert load(content, f"{server.url}/gone").content_hash == DATA.content_hash


def test_a_mirrored_file_is_checked_and_then_cached(content, monkeypatch):
    monkeypatch.setenv("GTBENCH_MIRROR", "mirror")
    (file := Path("mirror/remote/g.npz")).parent.mkdir(parents=True)
    file.write_bytes(content + b"x")
    with pytest.raises(GtbenchError, match=r"g\.npz has the wrong checksum"):
        load(content, "http://127.0.0.1")
    file.write_bytes(content)
    load(content, "http://127.0.0.1")
    file.unlink()
    assert load(content, "http://127.0.0.1").content_hash == DATA.content_hash
    for extra, cause in (("shape = { nodes = 91 }", "nodes is 90, not 91"), ('content_hash = "0"', "content_hash")):
        with pytest.raises(GtbenchError, match=cause):
            load(content, "http://127.0.0.1", extra=extra)


def test_a_sources_subfolders_are_not_repeated_in_the_data_folder_or_the_mirror(content, server, monkeypatch):
    sources = [Source(server.url, {"inner/g.npz": hashlib.sha256(content).hexdigest()})]
    server.answers["/inner/g.npz"] = (content, len(content))
    (path,) = fetch("remote", sources)
    assert path.parts[-3:] == ("data", "remote", "g.npz")
    server.answers.clear()
    assert fetch("remote", sources) == [path]
    monkeypatch.setenv("GTBENCH_MIRROR", str(path.parents[1]))
    monkeypatch.setenv("GTBENCH_DATA", "elsewhere")
    assert fetch("remote", sources) == [path]
