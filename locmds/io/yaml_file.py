"""YAML as plain data, with the line of every key.

Scalars follow YAML 1.2, not PyYAML's 1.1: `1e-3` is a number, `no` is text, `0010` is ten. A key
is always text. A repeated key is an error, and no tag builds an object.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from locmds.errors import InputError
from locmds.io.text import PathLike, read_text, uncollected
from locmds.limits import check_limit

KeyPath = tuple[str | int, ...]
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_PLAIN_TAG = re.compile(r"tag:yaml.org,2002:\w+")
_FLOAT = re.compile(r"[-+]?(\.\d+|\d[\d_]*\.?\d*)([eE][-+]?\d+)?", re.ASCII)


@dataclass
class Document:
    name: str
    data: Any
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def place(self, path: KeyPath) -> str:
        """The file and line of a key, or of its nearest parent."""
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.name}, line {self.lines[path]}" if path in self.lines else self.name


def read_yaml(path: PathLike) -> Document:
    return parse_yaml(read_text(path, "bytes of YAML"), path)


@uncollected()
def parse_yaml(text: str, path: PathLike) -> Document:
    """`path` says in messages where the text is from."""
    document = Document(str(path), None)
    try:
        _check_size(text, path)
        root = yaml.compose(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        since = (
            f" ({error.context} from line {error.context_mark.line + 1})"
            if error.context_mark
            else ""
        )
        raise InputError(
            f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}{since}. "
            "Check the brackets, and indent with spaces."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    if root is not None:
        document.lines[()] = root.start_mark.line + 1
        document.data = _plain(root, (), document)
    return document


def _check_size(text: str, path: PathLike) -> None:
    """Before the tree is built, which takes far longer, and recurses without a limit."""
    count, opened, sizes = 0, list[tuple[str | None, int]](), dict[str | None, int]()
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.CollectionStartEvent):
            check_limit("levels of YAML nesting", len(opened), path)
            opened.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor in dict(opened):
                raise InputError(f"{path}: *{event.anchor} holds itself, so its nesting has no end")
            count += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
        check_limit("YAML values, with aliases expanded", count, path)


def _plain(node: yaml.Node, path: KeyPath, document: Document, depth: int = 0) -> Any:
    check_limit("levels of YAML nesting", depth, document.name)
    if not _PLAIN_TAG.fullmatch(node.tag):
        raise InputError(f"{document.place(path)}: the tag {node.tag} is not allowed; remove it")
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        for k, item in enumerate(node.value):
            document.lines[*path, k] = item.start_mark.line + 1
        return [_plain(v, (*path, k), document, depth + 1) for k, v in enumerate(node.value)]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        here, line = (*path, str(key.value)), key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{document.name}, line {line}: a key must be a plain word")
        if key.value in own:
            raise InputError(
                f"{document.name}, line {line}: duplicate key '{key.value}', first given on line "
                f"{document.lines[here]}. Remove one of the two."
            )
        document.lines[here] = line
        content = _plain(value, here, document, depth + 1)
        if key.value == "<<" and isinstance(content, dict):
            merged |= content
        else:
            own[key.value] = content
    return merged | own


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not _FLOAT.fullmatch(text) or len(text) > 100:
        return text
    digits = text.replace("_", "")
    return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
