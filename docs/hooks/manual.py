"""Builds the site: `python docs/hooks/manual.py FOLDER`.

Zensical has no hooks, so the written and the generated pages are first gathered in a scratch folder.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import gallery_page
import lessons
import reference
import search_index
import yaml
from mathml import unlike_tags

HOOKS = Path(__file__).resolve().parent
ROOT = HOOKS.parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def _settings():
    settings = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    sections = {title: pages for each in settings["nav"] for title, pages in each.items()}
    sections["Course"] += [f"course/{path.stem}.md" for path in NOTEBOOKS]
    generated = [{name: f"reference/{name}.md"} for name in reference.MODULES]
    sections["Reference"][1:1] = [*generated, "reference/parameters.md"]
    settings["plugins"]["mkdocstrings"]["handlers"]["python"]["paths"] = [str(ROOT / "src")]
    return yaml.safe_dump(settings)


def _from_github(markdown):
    """From the forms that GitHub leaves whole, to those of Python-Markdown."""
    markdown = re.sub(r"\]\(\.\./notebooks/([\w-]+)\.ipynb", r"](course/\1.md", markdown)
    markdown = re.sub(r"\]\(\.\./README\.md", "](index.md", markdown)
    markdown = re.sub(r"\]\(\.\./CHANGELOG\.md", "](CHANGELOG.md", markdown)
    markdown = re.sub(r"```math\n(.*?)```", r"$$\n\1$$", markdown, flags=re.DOTALL)
    return unlike_tags(re.sub(r"\$`(.*?)`\$", r"$\1$", markdown, flags=re.DOTALL))


def _pages():
    pages = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md")}
    pages["gallery.md"] += "\n" + gallery_page.sections()
    for name, source in (("index.md", "README.md"), ("CHANGELOG.md", "CHANGELOG.md")):
        text = (ROOT / source).read_text(encoding="utf-8")
        pages[name] = re.sub(r'(\]\(|src=")docs/', r"\1", text)
    return {
        **{name: _from_github(text) for name, text in pages.items()},
        **{f"course/{path.stem}.md": lessons.page(path) for path in NOTEBOOKS},
        **{f"reference/{name}.md": reference.page(name) for name in reference.MODULES},
        "reference/parameters.md": reference.parameter_index(),
    }


def _gather(docs):
    shutil.copytree(ROOT / "docs", docs, ignore=shutil.ignore_patterns("hooks"))
    for folder in ("course", "gallery", "reference"):
        (docs / folder).mkdir()
    for name, text in _pages().items():
        (docs / name).write_text(text, encoding="utf-8")
    for names in gallery_page.GROUPS.values():
        for name in names:
            (docs / "gallery" / f"{name}.png").write_bytes(gallery_page.picture(name))
    font = distribution("ziamath").locate_file("ziamath/fonts/STIXTwoMath-Regular.ttf")
    shutil.copy(font, docs / "assets")
    for name in ("LICENSE", "CITATION.cff"):
        shutil.copy(ROOT / name, docs)


def build(site):
    """Replaces the folder `site`. A broken link or anchor is an error."""
    if any(site.glob("*")) and not (site / "404.html").exists():
        raise FileExistsError(f"{site} holds something other than a built site.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        _gather(scratch / "docs")
        (scratch / "mkdocs.yml").write_text(_settings(), encoding="utf-8")
        # The settings name two extensions in this folder.
        environment = os.environ | {"PYTHONPATH": str(HOOKS)}
        command = [sys.executable, "-m", "zensical", "build", "--strict"]
        subprocess.run(command, cwd=scratch, env=environment, check=True)
        search_index.arrange(scratch / "site")
        shutil.rmtree(site, ignore_errors=True)
        shutil.copytree(scratch / "site", site)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
