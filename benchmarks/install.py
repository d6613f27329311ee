"""Installs the peers from their lock files, apart from the project's own environment."""

import json
import subprocess
import sys

from benchmarks.contenders import HERE, PEERS_BIN


def install_peers() -> None:
    locks = (HERE / "requirements.lock").read_text() + (HERE / "package-lock.json").read_text()
    installed = PEERS_BIN.parent / "installed"
    if installed.exists() and installed.read_text() == locks and (HERE / "node_modules").exists():
        return
    print("Installing the peers")
    subprocess.run([sys.executable, "-m", "venv", "--clear", PEERS_BIN.parent], check=True)
    subprocess.run([PEERS_BIN / "pip", "install", "--quiet", "-r", HERE / "requirements.lock"], check=True)
    subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=HERE, check=True)
    installed.write_text(locks)


def peer_versions() -> dict[str, str]:
    """By lower-case name."""
    pins = dict(line.lower().split("==") for line in (HERE / "requirements.lock").read_text().split())
    return pins | json.loads((HERE / "package.json").read_text())["dependencies"]
