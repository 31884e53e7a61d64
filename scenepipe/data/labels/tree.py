"""A list of paths as nested folders."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from scenepipe.core.errors import printable


@dataclass
class Tree:
    path: str = ""  # With a slash at the end, unless it is the top.
    files: list[str] = field(default_factory=list)
    folders: dict[str, "Tree"] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Iterable[str]) -> "Tree":
        root = cls()
        for path in paths:
            node = root
            for name in path.split("/")[:-1]:
                if name not in node.folders:
                    node.folders[name] = cls(f"{node.path}{name}/")
                node = node.folders[name]
            node.files.append(path)
        return root

    @property
    def name(self) -> str:
        return self.path.removesuffix("/").rpartition("/")[2]

    def all_files(self) -> list[str]:
        files, waiting = [], [self]
        while waiting:
            tree = waiting.pop()
            files += tree.files
            waiting += reversed(tree.folders.values())
        return files

    def describe(self, depth: int = 3, indent: str = "  ") -> str:
        lines = [f"{indent}{len(self.files):,} loose images"] if self.files else []
        for name, tree in list(self.folders.items())[:6]:
            lines.append(f"{indent}{printable(name)}/ ({len(tree.all_files()):,} images)")
            if tree.folders and depth > 1:
                lines.append(tree.describe(depth - 1, indent + "  "))
        if len(self.folders) > 6:
            lines.append(f"{indent}and {len(self.folders) - 6:,} more folders")
        return "\n".join(lines)
