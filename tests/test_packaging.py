"""Installed with pip, away from the checkout and its development tools, the demo runs."""

import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.harness.monitor import Monitor

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[1]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder / "dist", CHECKOUT], check=True)
    (built,) = (folder / "dist").glob("*.whl")
    return built


def git_url(_):
    return f"git+{CHECKOUT.as_uri()}"  # so this one installs the last commit


def image_source(folder):
    """Only what the Dockerfile copies, with its extras."""
    dockerfile, source = (CHECKOUT / "deploy" / "Dockerfile").read_text(), folder / "source"
    source.mkdir()
    for name in " ".join(re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.MULTILINE)).split():
        assert f"!{name}" in (CHECKOUT / ".dockerignore").read_text().split()
        (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, source / name)
    return f"{source}[{re.search(r'ARG EXTRAS=(.*)', dockerfile)[1]}]"


@pytest.mark.parametrize("source", [wheel, git_url, image_source])
def test_the_installed_demo_serves_estimates(source, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    pinned = ["--constraint", CHECKOUT / "requirements.lock"]
    subprocess.run([programs / "pip", "install", "--no-compile", *pinned, source(tmp_path)], check=True, cwd=tmp_path)

    with Monitor.from_flags(tmp_path, "demo", command=programs / "cbpe-monitor").start() as demo:
        scrape = demo.scrape_when(lambda scrape: scrape.samples("cbpe_estimated_accuracy"))
        assert demo.stop() == 0

    assert all(0.5 < sample.value < 1 for sample in scrape.samples("cbpe_estimated_accuracy"))
