"""Reading the YAML or JSON of a threat or a plan, within limits."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import yaml

from treeproof._support.validation import error_prefix, is_plain, require, show

MAX_BYTES = 500_000
MAX_DEPTH = 50
MAX_VALUES = 100_000  # with every alias written out


def read_document(path: str | Path) -> Any:
    """The file's content as plain lists, dicts and values. It is JSON if its name says so, and otherwise YAML."""
    with open(path, "rb") as file, error_prefix(f"{path}:"):
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ValueError(f"The file is larger than the limit of {MAX_BYTES:,} bytes.")
        return _parse(content, Path(path).suffix.lower() == ".json")


def _parse(content: bytes, is_json: bool) -> Any:
    try:
        entry = json.loads(content, object_pairs_hook=_unique_keys) if is_json else yaml.load(content, _Loader)
    except RecursionError:
        raise ValueError(f"The file nests more than {MAX_DEPTH} deep.") from None
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"The file is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, json.JSONDecodeError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"The file is not valid {'JSON' if is_json else 'YAML'}: {cause}.") from None
    _check_size(entry)
    return entry


def _check_size(entry: Any) -> None:
    """An alias costs nothing to read, but a few lines of them can stand for billions of values, or a loop."""
    level, count = [entry], 1
    for _ in range(MAX_DEPTH + 1):
        if any(isinstance(e, int) and e.bit_length() > 1000 for e in level):
            raise ValueError("The file has a number too large to compute with.")
        parents = [e.values() if isinstance(e, dict) else e for e in level if isinstance(e, dict | list)]
        count += sum(map(len, parents))
        if count > MAX_VALUES:
            raise ValueError(f"The file has more than {MAX_VALUES:,} values, with its aliases written out.")
        if not (level := [child for parent in parents for child in parent]):
            return
    raise ValueError(f"The file nests more than {MAX_DEPTH} deep.")


def _unique_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        require(is_plain(key), "A key is a word or a number", key)
        if key in mapping:
            raise ValueError(f"The key {show(key)} appears twice in one mapping.")
        mapping[key] = value
    return mapping


class _Loader(yaml.SafeLoader):
    """Plain values as YAML 1.2 reads them: 1e-3 is a number, and yes, no, 12:30 and dates are text.

    A whole number with a leading 0 is text too, since it is usually a code. Tags and merge keys are refused.
    """

    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]

    def fetch_flow_collection_start(self, token: Any) -> None:
        # The scanner reads ahead through open brackets, in quadratic time.
        if self.flow_level > MAX_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: Any, index: Any) -> Any:
        if tag := getattr(self.peek_event(), "tag", None):
            raise ValueError(f"The file has the YAML tag {show(tag)}; it may have none.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        return _unique_keys(self.construct_pairs(node, deep))


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?((?!0[0-9]+$)([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None)
