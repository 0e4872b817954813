"""MkDocs hooks that add what lies outside docs/: the README, the C and Python references, and linked sources.

The pages link as they do in the repository, and `place()` says where each target is in the site.
"""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = ROOT / "include/voxconv"
HEADERS = sorted(INCLUDE.rglob("*.h*"), key=lambda path: (len(path.parts), path))
MODULES = [
    "voxconv",
    "voxconv.minkowski",
    "voxconv.minkowski.utils",
    "voxconv.spconv.pytorch",
    "voxconv.torchsparse.v14.nn",
    "voxconv.torchsparse.v21.nn",
    "voxconv.boxes",
    "voxconv.runtime",
    "voxconv.nerfacc",
    "voxconv.tinycudann",
    "voxconv.encoders",
]
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=(?:#[^)\s]*)?\))")
DECLARED = re.compile(
    r"^(?:(?:VXC_API|static inline|inline) [^(]*?|typedef (?:struct|enum) "
    r"|(?:template <.*> )?(?:class|struct) )(\w+)(?=\(| \{| \w+;| :|;)",
    re.MULTILINE,
)
LANGUAGES = {".c": "c", ".h": "c", ".hpp": "cpp", ".py": "python", ".sh": "sh"}


def place(path: Path) -> str:
    if path == ROOT / "README.md":
        return "index.md"
    if path.is_relative_to(ROOT / "docs"):
        return str(path.relative_to(ROOT / "docs"))
    if path.is_relative_to(INCLUDE):
        return f"c/{(path / 'voxconv.h' if path == INCLUDE else path).relative_to(INCLUDE)}.md"
    return f"source/{path.relative_to(ROOT)}".removesuffix(".md") + ".md"


def relinked(text: str, path: Path) -> str:
    folder = posixpath.dirname(place(path)) or "."
    return LINK.sub(lambda link: posixpath.relpath(place((path.parent / link[0]).resolve()), folder), text)


def fenced(code: str, path: Path) -> str:
    return f"````{LANGUAGES.get(path.suffix, 'text')}\n{code.strip()}\n````\n"


def reference(header: Path) -> Iterator[str]:
    """A section for each paragraph that declares something, with the macros that follow it."""
    summary, _, code = header.read_text().removeprefix("/* ").partition("*/")
    yield f"# {header.relative_to(INCLUDE)}\n"
    yield re.sub(r"\n \* ?", "\n", summary).replace("<", "&lt;")
    code = re.sub(r"^#ifndef VOXCONV_\w+\n.*\n|#endif\n\Z| +\\\n *", " ", code, flags=re.MULTILINE)
    for paragraph in re.split(r"\n\n(?=\S)", code):
        names = DECLARED.findall(paragraph)
        if any(name.startswith("vxc_private_") for name in names) or not paragraph.strip():
            continue
        if names:
            yield f"## {', '.join(names)}\n"
        yield fenced(paragraph, header)


def generated() -> dict[str, str]:
    pages = {place(header): "\n".join(reference(header)) for header in HEADERS}
    pages |= {f"python/{module}.md": f"::: {module}\n" for module in MODULES}
    waiting = [*(ROOT / "docs").rglob("*.md"), ROOT / "README.md"]
    for path in waiting:
        if path.suffix != ".md":
            pages[place(path)] = f"# {path.relative_to(ROOT)}\n\n{fenced(path.read_text(), path)}"
            continue
        if not path.is_relative_to(ROOT / "docs"):
            pages[place(path)] = relinked(path.read_text(), path)
        targets = {(path.parent / link).resolve() for link in LINK.findall(path.read_text())}
        waiting += [t for t in targets if t.is_file() and place(t).startswith("source/") and t not in waiting]
    return pages


def on_config(config: Any) -> None:
    config.nav += [
        {"C reference": [place(header) for header in HEADERS]},
        {"Python reference": [{module: f"python/{module}.md"} for module in MODULES]},
    ]


def on_files(files: Any, config: Any) -> None:
    for name, text in generated().items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    return markdown if page.file.generated_by else relinked(markdown, Path(page.file.abs_src_path).resolve())
