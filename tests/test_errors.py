from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flatdist.errors import without_secrets


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://h/a.csv?user=a@b.c&token=SECRET", "https://h/a.csv?***"),
        ("https://h:80/a.csv?SECRET", "https://h:80/a.csv?***"),
        ("https://h/a.csv#SECRET", "https://h/a.csv?***"),
        ("url='ftp://me:it's@SECRET@h/a', twice.", "url='ftp://***@h/a', twice."),
        ("s3://key:SEC/RET@bucket/a.csv?a=b@c&d=SECRET", "s3://***"),
        ("s3://key:12/SECRET@bucket/a.csv", "s3://***"),
        ("zip://a.csv::https://me:SECRET@h/a.zip", "zip://a.csv::https://***@h/a.zip"),
        ("simplecache::https://me:SECRET@h/a.zip", "simplecache::https://***@h/a.zip"),
        ('Invalid bucket name "me:it\'s@SECRET@bucket"', 'Invalid bucket name "***@bucket"'),
        ("s3://bucket/ann@example.org/t[1].csv", None),
        ("The worker tcp://127.0.0.1:8786 at 10:30, in /home/a@b/what?.csv.", None),
        ("Give a shared folder, or an s3:// URL.", None),
    ],
)
def test_urls_lose_their_secrets_and_nothing_else(text, shown):
    assert without_secrets(text) == (shown or text)
    assert without_secrets(shown or text) == (shown or text)


@given(*[st.text("a'\"@:/?#&=%[]!;,.", max_size=4)] * 2)
def test_no_character_in_a_password_or_a_query_lets_it_through(before, after):
    secret = f"x{before}SECRET{after}"
    for url in (f"https://me:{secret}@h/a.csv", f"https://me:pw@h:80/a.csv?{secret}"):
        assert "SECRET" not in without_secrets(f"Cannot read {url}: no answer.")


def test_no_result_of_a_run_holds_a_secret(cli, people, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    people[0].to_csv("t.csv", index=False)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:it'sSECRET@127.0.0.1:{server.server_port}/t.csv?user=a@b.c&token=SECRET"
        try:
            said = cli("cluster", url, "--out", "run")
            said += cli("cluster", url.replace("t.csv", "none.csv"), "--out", "b", fails=True)
        finally:
            server.shutdown()
    assert "2 clusters" in said
    written = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert b"SECRET" not in written + said.encode()
