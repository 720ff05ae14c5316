"""Lets a page link to the repository's other files, which the built site does not contain."""

import posixpath
import re

from mkdocs.structure.pages import Page

RELATIVE_LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)]*)\)")


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Turn each link that leaves docs/ into its text. tests/test_docs.py checks its target."""
    folder = posixpath.dirname(page.file.src_uri)

    def unlink(link: re.Match[str]) -> str:
        leaves_docs = posixpath.normpath(posixpath.join(folder, link[2])).startswith("..")
        return link[1] if leaves_docs else link[0]

    return RELATIVE_LINK.sub(unlink, markdown)
