"""How an upstream is reached: TLS, the environment's proxy, headers and a query.

Everything is on loopback. The name `upstream.test` is resolved here, and no other is.
"""

import asyncio
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
import trustme
import uvloop

from logitsmith import Model, ModelError, RequestError, UpstreamError

from support.hosted import KEY, MODEL, AzureDeployment, OpenAi, RefusedError, hosting
from support.upstream import faking, on_loopback

HOST = "upstream.test"
GATEWAY_KEY = "gw-made-up-0123456789"


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    async def resolve_here(_loop, host, *rest, **more):
        assert host in (HOST, "localhost", "127.0.0.1")
        return socket.getaddrinfo("127.0.0.1", *rest, **more)

    monkeypatch.setattr(uvloop.Loop, "getaddrinfo", resolve_here)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def port(tmp_path, monkeypatch):
    """That of a service behind TLS, whose authority is trusted by SSL_CERT_FILE."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST, "localhost").configure_cert(tls)
    with on_loopback(OpenAi("Hello. We delve in.", "Hello. We dig in.").answer, tls) as number:
        yield number


@contextmanager
def tunnel(port, status=200):
    """A proxy that connects every client to one port. Yields its address, and what it was sent."""
    heads = []
    loop = asyncio.new_event_loop()

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 %d Well\r\nContent-Length: 0\r\n\r\n" % status)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def shut_down():
        server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
    finally:
        asyncio.run_coroutine_threadsafe(shut_down(), loop).result(60)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def chat(url, **options):
    with Model.connect(url, MODEL, api_key=KEY, method="retry", **options) as model:
        return model.chat("Hi", bad_words=["delve"]).text


def test_a_match_is_mended_over_tls(port):
    assert chat(f"https://{HOST}:{port}") == "Hello. We dig in."


def test_a_certificate_must_be_trusted_and_for_that_host(port, monkeypatch):
    with pytest.raises(ModelError, match="certificate is not trusted"):
        chat(f"https://127.0.0.1:{port}")
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(ModelError, match=r"certificate is not trusted.*SSL_CERT_FILE"):
        chat(f"https://{HOST}:{port}")


def test_https_proxy_gets_its_own_password_and_no_key(port, monkeypatch):
    with tunnel(port) as (address, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:made-up@{address}")
        text = chat(f"https://{HOST}", headers={"x-gateway-key": GATEWAY_KEY})
    assert text == "Hello. We dig in."
    assert heads
    for head in heads:
        assert head.startswith(f"CONNECT {HOST}:443 ")
        assert "Proxy-Authorization: Basic YW5uOm1hZGUtdXA=" in head
        assert KEY not in head
        assert GATEWAY_KEY not in head


@pytest.mark.parametrize(("host", "no_proxy"), [(HOST, "other.test,.test"), ("localhost", "")])
def test_no_proxy_and_loopback_are_reached_directly(port, monkeypatch, host, no_proxy):
    with tunnel(port) as (address, heads):
        monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert chat(f"https://{host}:{port}") == "Hello. We dig in."
    assert heads == []


def test_a_proxy_that_refuses_or_is_down_is_named_without_its_password(port, monkeypatch):
    with tunnel(port, 407) as (address, _):
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:made-up@{address}")
        with pytest.raises(ModelError, match=r"proxy answered 407.*HTTPS_PROXY") as refused:
            chat(f"https://{HOST}")
    with pytest.raises(ModelError, match="proxy is down") as down:
        chat(f"https://{HOST}")
    assert "made-up" not in f"{refused.value} {down.value}"


def test_a_key_in_a_header_or_the_query_is_cut_from_what_comes_back():
    with hosting(AzureDeployment(f"They are {KEY} and {GATEWAY_KEY}.")) as service:
        url = f"{service.url}&token={GATEWAY_KEY}"
        with Model.connect(url, MODEL, method="retry", **service.credentials) as model:
            text = model.chat("Hi", bad_words=["delve"]).text
            service.troubles = [RefusedError(f"Neither {KEY} nor {GATEWAY_KEY} will do.")]
            with pytest.raises(UpstreamError, match=r"Neither \[key\] nor \[key\] will do"):
                model.chat("Hi", bad_words=["delve"])
    assert "0123456789" not in text


@pytest.mark.parametrize(
    "headers", [{"a b": "1"}, {"Content-Length": "1"}, {"x": "secret\r\ny: 1"}, {"x": ""}], ids=str
)
def test_a_header_that_cannot_be_sent_is_refused_without_its_value(headers):
    with hosting(OpenAi()) as service, pytest.raises(RequestError, match="header") as raised:
        chat(service.url, headers=headers)
    assert "secret" not in str(raised.value)


def test_a_daemon_without_standard_input_can_close_its_model():
    program = """
import os, sys
from logitsmith import Model
os.close(0)
Model.connect(sys.argv[1], "first").close()
"""
    with faking("Hi") as fake:
        finished = subprocess.run([sys.executable, "-c", program, fake.url], check=False)
    assert finished.returncode == 0
