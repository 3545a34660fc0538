"""MkDocs hooks that let a page link to a file outside docs/ with an ordinary relative link.

Such a link works as it is in a repository view. For the site, each linked file becomes a page: README.md is
the home page, other Markdown files are included as they are, and any other file is shown as code.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
#: The path in a relative Markdown link, without its anchor.
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")


def site_path(path: str) -> str:
    """Where a file of the repository is among the site's sources."""
    if path == "README.md":
        return "index.md"
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def resolve(link: str, page: str) -> str:
    """The path in the repository that a link on `page` leads to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def with_site_links(markdown: str, page: str) -> str:
    folder = posixpath.dirname(site_path(page)) or "."
    return LINK.sub(lambda link: posixpath.relpath(site_path(resolve(link[0], page)), folder), markdown)


def as_page(path: str) -> str:
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return with_site_links(text, path)
    return f"# {path}\n\n````{Path(path).suffix.lstrip('.') or 'text'}\n{text.rstrip()}\n````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Adds README.md and each outside file that a page links to. MkDocs reports links that lead nowhere."""
    pending = ["README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    found = set(pending)
    while pending:
        path = pending.pop()
        if not path.startswith("docs/"):
            files.append(File.generated(config, site_path(path), content=as_page(path)))
        if path.endswith(".md"):
            linked = {resolve(link, path) for link in LINK.findall((ROOT / path).read_text("utf-8"))}
            pending += [it for it in linked - found if (ROOT / it).is_file()]
            found |= linked
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.generated_by:
        return markdown
    return with_site_links(markdown, f"docs/{page.file.src_uri}")
