import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rerail.errors import RerailError
from rerail.throwaway import ThrowawayRedis
from tests.support.servers import Server, eventually


def test_server_restarts_on_its_port_with_its_data_and_leaves_nothing_behind():
    with Server("--appendonly", "yes", "--appendfsync", "always") as server:
        url = server.url
        server.ask("SET", "kept", "1")
        server.kill()
        server.start()
        assert (server.url, server.ask("GET", "kept")) == (url, b"1")
    assert server.process.poll() is not None
    assert not server.directory.exists()


def test_server_dies_with_its_parent(tmp_path):
    program = "from rerail.throwaway import *; print(ThrowawayRedis(directory='.').start().process.pid); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", program], cwd=tmp_path, **pipes) as parent:
        server = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    def ended():
        try:
            return server.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(ended)


def test_server_outlives_the_thread_that_started_it():
    server = Server()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(server.start).result()
    try:
        assert server.ask("PING") == b"PONG"
    finally:
        server.stop()


def test_missing_server_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RerailError, match="no redis-server or valkey-server on PATH"):
        ThrowawayRedis()


def test_server_that_cannot_start_is_quoted():
    with Server() as first, pytest.raises(RerailError, match="already in use"):
        ThrowawayRedis(port=first.port).start()
