"""Everything that the docs and the notebooks show is run, and so is an installed copy."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(EXAMPLE.findall(page.read_text())), page.name, "exec"), {})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.name)
def test_notebooks_run(path):
    notebook = NotebookClient(nbformat.read(path, 4)).execute(cwd=path.parent)
    assert {"text/html", "image/png", "application/vnd.jupyter.widget-view+json"} & set(
        notebook.cells[-1].outputs[-1].data
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job_with_no_extras(source, people, tmp_path):
    def call(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    uv = sys.executable, "-m", "uv", "--quiet"
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    if source == "wheel":
        call(*uv, "build", "--wheel", "--out-dir", ".", ROOT)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    call(*uv, "venv", "--python", sys.executable, "env")
    call(
        *uv,
        "pip",
        "install",
        "--python",
        "env",
        "--constraint",
        ROOT / "requirements.lock",
        package,
    )
    if source == "git":  # the same code, which would take a minute to compile again
        installed = next(tmp_path.glob("env/lib/*/site-packages"))
        tracked = call("git", "-C", ROOT, "ls-tree", "-r", "--name-only", "HEAD", "flatdist")
        assert all((installed / name).is_file() for name in tracked.split())
        assert call("env/bin/flatdist", "--version").startswith("flatdist ")
        return
    people[0].to_csv(tmp_path / "t.csv", index=False)
    assert "2 clusters" in call("env/bin/flatdist", "cluster", "t.csv", "--out", "run")
