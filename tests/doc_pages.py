"""Reads the examples out of README.md and docs/. `test_docs.py` says how to mark one."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
MARKS = {"long", "given", "data", "file", "fragment", "not run"}


@dataclass
class Block:
    where: str
    language: str
    code: str
    marks: list[tuple[str, str]]

    def marked(self, name):
        """The value of each mark of that name; a bare mark has an empty one."""
        return [value for key, value in self.marks if key == name]


@dataclass
class Page:
    name: str
    text: str  # without comments
    blocks: list[Block] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)  # `code` in prose and tables


def read_pages():
    paths = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    return [read_page(path.relative_to(ROOT).as_posix(), path.read_text("utf-8")) for path in paths]


def read_page(name, text):
    page, marks = Page(name, re.sub(r"<!--.*?-->", "", text, flags=re.DOTALL)), []
    for token in MarkdownIt().enable("table").parse(text):
        if token.info.startswith("{"):  # A directive, which the site's build checks.
            continue
        if token.type in ("fence", "code_block"):
            where = f"{name}:{token.map[0] + 1}"
            page.blocks.append(Block(where, token.info, token.content, marks))
            marks = []
        elif marks:
            break
        elif token.type == "html_block":
            marks = _read_marks(name, token.content)
        page.spans += [part.content for part in token.children or () if part.type == "code_inline"]
    assert not marks, f"{name}: the marks {marks} should come directly before a code block"
    return page


def _read_marks(name, html):
    marks = []
    for comment in re.findall(r"<!--\s*test\b(.*?)-->", html, re.DOTALL):
        for line in comment.strip().splitlines():
            key, _, value = (part.strip() for part in line.partition(":"))
            assert key in MARKS, f"{name}: the mark {key!r} is none of {sorted(MARKS)}"
            assert value or key == "long", f"{name}: the mark {key!r} needs a value"
            marks.append((key, value))
    return marks


def commands(script):
    """The words of each command. Knows quotes, comments, continued lines, `&&` and no more."""
    found, pending = [], ""
    for line in script.replace("\\\n", " ").splitlines(keepends=True):
        pending += line
        try:
            words = shlex.split(pending, comments=True)
        except ValueError:  # A quotation goes on.
            continue
        pending = ""
        found.append([])
        for word in words:
            assert word not in ("|", "||", ">", ">>", "<", ";", "&"), f"cannot run {word} in {line}"
            if word == "&&":
                found.append([])
            else:
                found[-1].append(word)
    assert not pending, f"a quotation is left open in {pending}"
    return [[words[0].removeprefix(".venv/bin/"), *words[1:]] for words in found if words]
