"""A MkDocs hook that puts the source files which the pages link to into the built manual."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
LINK = re.compile(r"\]\(\.\./([\w/]+\.py)\)")


def on_files(files, config):
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    for name in sorted(set(LINK.findall(pages))):
        files.append(File.generated(config, f"{name}.txt", abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown, **_):
    return LINK.sub(r"](\1.txt)", markdown)
