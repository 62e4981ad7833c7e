"""SillyTavern and Open WebUI, as `make test-frontends` installs them, kept to loopback."""

import json
import os
import re
from contextlib import contextmanager

from support.browser import chromium
from support.examples import ROOT
from support.servers import foreign_server

INSTALLED = ROOT / ".venv-frontends"


@contextmanager
def sillytavern(folder):
    """Starts it as newly installed, except that it fetches nothing."""
    package = INSTALLED / "sillytavern/node_modules/sillytavern"
    config = {
        "whitelistDockerHosts": False,
        "enableDownloadableTokenizers": False,
        "enableServerPluginsAutoUpdate": False,
        "extensions": {"autoUpdate": False, "models": {"autoDownload": False}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    # Its first API is the AI Horde, which it would call as soon as the page opens.
    settings = json.loads((package / "default/content/settings.json").read_text(encoding="utf-8"))
    (user := folder / "data/default-user").mkdir(parents=True)
    (user / "settings.json").write_text(json.dumps(settings | {"main_api": "kobold"}))
    places = "--configPath", folder / "config.yaml", "--dataRoot", folder / "data"
    flags = "--listen=false", "--browserLaunchEnabled=false"
    with foreign_server("node", package / "server.js", *places, *flags, health="/") as started:
        yield started


@contextmanager
def open_webui(folder, server, *, as_ollama=False):
    """Starts it with the manual's settings: offline, without a login, and for short replies."""
    settings = {
        "OPENAI_API_BASE_URL": f"{server.url}/v1",
        "OPENAI_API_KEY": "none",
        "OLLAMA_BASE_URL": server.url,
        "ENABLE_OPENAI_API": json.dumps(not as_ollama),
        "ENABLE_OLLAMA_API": json.dumps(as_ollama),
        "WEBUI_AUTH": "false",
        "DEFAULT_MODEL_PARAMS": json.dumps({"temperature": 0, "max_tokens": 16}),
        "DATA_DIR": str(folder),
        "OFFLINE_MODE": "true",
        "ANONYMIZED_TELEMETRY": "false",
        "ENABLE_COMMUNITY_SHARING": "false",
        # It then loads no model for embeddings, and a plain chat asks for none.
        "RAG_EMBEDDING_ENGINE": "openai",
        "RAG_OPENAI_API_BASE_URL": f"{server.url}/v1",
    }
    environment = {name: os.environ[name] for name in ("PATH", "HOME")} | settings
    program = INSTALLED / "open-webui/bin/open-webui"
    with foreign_server(program, "serve", env=environment, cwd=folder) as started:
        yield started


@contextmanager
def page_of(frontend):
    """Opens its page in a browser that can reach nothing else."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(180_000)
        page.route(lambda url: not url.startswith(f"{frontend.url}/"), lambda route: route.abort())
        page.goto(frontend.url)
        yield page


def failures(server):
    """Returns the lines of a server's log about requests that it refused or failed."""
    return re.findall(r"(?m)^.*(?:GET|POST) \S+ (?:4(?!99)|5)\d\d\b.*$", server.log())
