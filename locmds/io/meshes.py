"""Mesh files, with their vertices and faces in the file's own order."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from locmds.errors import InputError, needs_extra
from locmds.io.text import PathLike, naming, read_text, uncollected
from locmds.surfaces.mesh import Mesh

MESHES = (".obj", ".ply", ".stl", ".off")
Polygons = tuple[Any, Iterable[Sequence[int]]]  # the vertices, and each face's corners


@uncollected()
def read_mesh(path: PathLike) -> Mesh:
    """A polygon becomes a fan of consecutive triangles.

    trimesh reads the binary formats only: it regroups the faces of .obj and .off files, and
    misreads the relative indices of the first.
    """
    suffix = Path(path).suffix.lower()
    with naming(path):
        if suffix not in MESHES:
            raise InputError(f"a mesh's file ends in {', '.join(MESHES)}")
        vertices, polygons = {".obj": _obj, ".off": _off}.get(suffix, _by_trimesh)(path)
        if getattr(polygons, "shape", ())[1:] != (3,):
            polygons = [(p[0], p[k], p[k + 1]) for p in polygons for k in range(1, len(p) - 1)]
        return Mesh(vertices, polygons)  # type: ignore[arg-type]


def _lines(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    """The words of each line that has any. A backslash continues a line."""
    begun = ""
    for number, line in enumerate(read_text(path, "bytes of table").splitlines(), 1):
        line = begun + line.partition("#")[0]
        begun = line[:-1] + " " if line.endswith("\\") else ""
        if not begun and (words := line.split()):
            yield number, words


def _obj(path: PathLike) -> Polygons:
    vertices: list[tuple[float, ...]] = []
    polygons = []
    for number, words in _lines(path):
        try:
            if words[0] == "v":
                vertices.append((float(words[1]), float(words[2]), float(words[3])))
            elif words[0] == "f":
                corners = [int(word.partition("/")[0]) for word in words[1:]]
                if len(corners) < 3:
                    raise ValueError
                # A negative index counts back from the vertices so far.
                polygons.append([k + len(vertices) if k < 0 else k - 1 for k in corners])
        except (ValueError, IndexError):
            raise _not_a("vertex" if words[0] == "v" else "face", number, words) from None
    return vertices, polygons


def _off(path: PathLike) -> Polygons:
    vertices: list[tuple[float, ...]] = []
    polygons: list[list[int]] = []
    counts = None
    for number, words in _lines(path):
        what = "header" if not counts else "vertex" if len(vertices) < counts[0] else "face"
        try:
            if not counts:  # they may follow the keyword on its line, even without a space
                if sizes := " ".join(words).rpartition("OFF")[2].split():
                    counts = int(sizes[0]), int(sizes[1])
            elif what == "vertex":
                vertices.append((float(words[0]), float(words[1]), float(words[2])))
            elif len(polygons) < counts[1]:
                polygons.append([int(words[k + 1]) for k in range(max(int(words[0]), 3))])
        except (ValueError, IndexError):
            raise _not_a(what, number, words) from None
    if counts != (len(vertices), len(polygons)):
        raise InputError("the file ends before the vertices and faces that its header counts")
    return vertices, polygons


def _not_a(what: str, number: int, words: list[str]) -> InputError:
    return InputError(f"line {number}: '{' '.join(words):.60}' is not a {what}")


def _by_trimesh(path: PathLike) -> Polygons:
    with needs_extra("mesh"):
        import trimesh
    try:
        Path(path).stat()
        options = {"process": False, "fix_texture": False, "skip_materials": True}
        loaded = trimesh.load_mesh(str(path), **options)
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except MemoryError:
        raise
    except Exception as error:  # trimesh raises whatever a damaged file leads it to
        raise InputError(f"cannot read the file: {error}") from None
    # Its own triangles of a PLY's polygons are out of order, but it keeps the polygons too.
    element = loaded.metadata.get("_ply_raw", {}).get("face", {})
    for name in {"vertex_index", "vertex_indices"} & element.get("properties", {}).keys():
        corners = element["data"][name]
        if len(corners) != element["length"]:
            raise InputError("the file ends before the faces that its header counts")
        return loaded.vertices, corners["f1"] if corners.dtype.names else corners
    return loaded.vertices, loaded.faces
