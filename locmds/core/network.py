"""A network as a user has it: ids, known coordinates and a table of readings."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from locmds.arrays import Array, as_floats
from locmds.core.bounds import Bounds
from locmds.core.odometry import odometry_for
from locmds.core.times import as_seconds
from locmds.core.walls import Walls
from locmds.errors import InputError, listed
from locmds.limits import LARGEST_NUMBER, check_limit
from locmds.models.kinds import BETWEEN_EDGES, KINDS, REFERENCES
from locmds.models.signal import PathLoss
from locmds.surfaces.base import Surface
from locmds.surfaces.shapes import Wgs84, named_shape

# The cosine of 45 degrees. A device that leans further reads mostly heights as its azimuth.
_UPRIGHT = 0.7


class Network:
    """Nodes, and the readings between them. Lengths are metres and angles radians.

    `anchors` maps ids to coordinates, in which None or NaN is unknown: (None, None, 1.2) is a node
    of known height. A DataFrame with the columns id (or its index), x, y and z serves too.
    `links` lists (from, to) ids; as an (m, 2) integer array, the ids are 0..n-1.
    Each reading and `epoch` has an entry per link, with NaN for a missing reading. A sigma is one
    number or one per link; without it the noise is fitted. `dim` is needed only without anchors.
    On a `surface`, `range_path` is "straight" or "geodesic", and `height_sigma` is its map's error.
    `tdoa_sigma` is of one arrival, and defaults to `range_sigma`. With `geographic`, coordinates
    are (latitude, longitude[, altitude]) in degrees. `tilts` maps ids to (pitch, roll), with nose
    up and right side down positive. `static` lists the unknown nodes that keep one position over
    all epochs. docs/locate.md describes the other options.

    `time` has an entry per link too: seconds, timedeltas, or dates (datetimes or ISO 8601), which
    become seconds since 1970. `odometry` is a mapping or a DataFrame of `time`, `id`, `forward`
    and `turn`: the motion since that id's previous row.

    An `adoa` is the counter-clockwise angle at a link's first node, from its `ref` to its second.
    An `edge_angle` is that from the edge `ref_from` -> `ref` to the link, among four nodes.

    Afterwards `ids` lists the nodes, `known` (n, d), `headings` (n,) and `tilts` (n, 2) hold what
    is known of them, and `links` (m, 2) holds indices into `ids`.
    """

    def __init__(
        self,
        anchors: Mapping[Any, Sequence[float | None] | Array] | Array | None = None,
        links: Iterable[tuple[Hashable, Hashable]] | Array = (),
        *,
        range: ArrayLike | None = None,
        azimuth: ArrayLike | None = None,
        local_azimuth: ArrayLike | None = None,
        elevation: ArrayLike | None = None,
        rss: ArrayLike | None = None,
        tdoa: ArrayLike | None = None,
        adoa: ArrayLike | None = None,
        edge_angle: ArrayLike | None = None,
        ref: Iterable[Any] | None = None,
        ref_from: Iterable[Any] | None = None,
        range_sigma: ArrayLike | None = None,
        angle_sigma: ArrayLike | None = None,
        rss_sigma: ArrayLike | None = None,
        tdoa_sigma: ArrayLike | None = None,
        rss_p0: float | None = None,
        rss_exponent: float | None = None,
        headings: Mapping[Any, float] | ArrayLike | None = None,
        tilts: Mapping[Any, ArrayLike] | ArrayLike | None = None,
        anchor_sigma: Mapping[Any, float] | ArrayLike = 0.0,
        link_radius: float | None = None,
        z_min: float | None = None,
        z_max: float | None = None,
        inside: Any = None,
        frame: Sequence[Any] = (),
        geographic: bool = False,
        epoch: Iterable[Hashable] | None = None,
        static: Iterable[Hashable] = (),
        dim: int | None = None,
        surface: Surface | str | None = None,
        range_path: str | None = None,
        height_sigma: float = 0.0,
        walls: Any = None,
        time: Any = None,
        odometry: Any = None,
    ) -> None:
        if hasattr(anchors, "columns"):
            anchors, geographic = _from_data_frame(anchors, geographic)
        surface = _as_surface(surface)
        self.notes: list[str] = []  # on how the input was read; they become findings
        given = dict(anchors) if isinstance(anchors, Mapping) else {}
        if anchors is not None and not isinstance(anchors, Mapping):
            given = dict(enumerate(anchors))
        refs, tails = _unmasked_ids(ref), _unmasked_ids(ref_from)
        named = [node for node in dict.fromkeys(refs + tails) if node is not None and node == node]
        self.ids, self.links = _number_nodes(list(given), links, named)
        place = {node: k for k, node in enumerate(self.ids)}
        self.known = _coordinates(
            given, place, len(self.ids), dim or (None if given or elevation is None else 3)
        )
        # Geographic coordinates bring their own surface, and without altitudes ranges run along it.
        self.along_the_earth = (
            geographic and (range_path or ("geodesic" if self.dim == 2 else "")) == "geodesic"
        )
        if geographic and (surface is None or isinstance(surface, Wgs84)):
            surface, range_path = None, None
        self.surface, self.range_path = surface, range_path or "straight"
        self.height_sigma = height_sigma
        self._settle_surface()
        self.headings = _by_node("headings", headings, place, len(self.ids))
        self.tilts = np.nan_to_num(_by_node("tilts", tilts, place, len(self.ids), (2,)))
        self.range = self._column("range", range)
        self.azimuth = self._column("azimuth", azimuth)
        self.local_azimuth = self._column("local_azimuth", local_azimuth)
        self.elevation = self._column("elevation", elevation)
        self.rss, self.tdoa = self._column("rss", rss), self._column("tdoa", tdoa)
        self.adoa = self._column("adoa", adoa)
        self.edge_angle = self._column("edge_angle", edge_angle)
        self.ref = self._references("ref", refs, place, self.links)
        others = self.links if self.ref is None else np.column_stack([self.links, self.ref])
        self.ref_from = self._references("ref_from", tails, place, others)
        if self.surface and self.readings.keys() & BETWEEN_EDGES:
            raise InputError("angles between edges cannot be used on a surface")
        if not self.readings:
            raise InputError(f"the network has no readings: give one of {', '.join(KINDS)}")
        if "elevation" in self.readings and self.dim == 2:
            raise InputError("elevation readings need a 3-D network: give the anchors a z")
        self.check_tilts()
        self.range_sigma = self._sigma("range_sigma", range_sigma)
        self.angle_sigma = self._sigma("angle_sigma", angle_sigma)
        self.rss_sigma = self._sigma("rss_sigma", rss_sigma)
        if tdoa_sigma is None and "tdoa" in self.readings:
            tdoa_sigma = range_sigma
        self.tdoa_sigma = self._sigma("tdoa_sigma", tdoa_sigma)
        self.anchor_sigma = np.nan_to_num(
            _by_node("anchor_sigma", anchor_sigma, place, len(self.ids))
        )
        sizes = {
            "anchor_sigma": self.anchor_sigma.min() or None,
            "rss_exponent": rss_exponent,
            "link_radius": link_radius,
        }
        for name, size in sizes.items():
            if size is not None and not 0 < size < LARGEST_NUMBER:
                raise InputError(f"{name} must be positive, not {size}")
        self.path_loss, self.link_radius = PathLoss(rss_p0, rss_exponent), link_radius
        self.bounds, self.geographic = Bounds.of(z_min, z_max, inside, self.dim), geographic
        self.walls = None if walls is None else Walls.of(walls)
        if self.walls and (geographic or surface or not self.is_anchor.any()):
            raise InputError("walls need anchors in x and y, and no surface")
        self.frame = tuple(frame)
        if self.frame and (self.is_anchor.any() or len(set(frame) & place.keys()) != len(frame)):
            raise InputError(
                "frame names different nodes (origin, on +x, at +y) of a network without anchors"
            )
        if (self.bounds or geographic) and (surface or not self.is_anchor.any()):
            raise InputError("limits and geographic coordinates need anchors, and no surface")
        if geographic and (odd := np.abs(self.known[:, :2]) > [90, 360]).any():
            raise InputError(
                f"anchor '{self.ids[odd.any(axis=1).argmax()]}' is no latitude and longitude; "
                "are they swapped?"
            )
        self.epoch = None if epoch is None else list(epoch)
        if self.epoch is not None and len(self.epoch) != len(self.links):
            raise InputError(f"epoch has {len(self.epoch)} entries for {len(self.links)} links")
        self.time = None if time is None else self._column("time", as_seconds(time))
        self.time_fault: str | None = None  # why a file's times cannot be tracked
        self.time_format: Any = None  # how a file wrote them
        self.static = (static,) if isinstance(static, str) else tuple(static)
        if strangers := [node for node in self.static if node not in place]:
            raise InputError(f"static names '{strangers[0]}', which is not a node")
        self.odometry = None if odometry is None else odometry_for(self, odometry)

    @property
    def dim(self) -> int:
        return int(self.known.shape[1])

    @property
    def is_anchor(self) -> Array:
        return np.logical_not(np.isnan(self.known).any(axis=1))

    @property
    def is_static(self) -> Array:
        """(n,): the nodes that do not move, anchors included."""
        static = set(self.static)
        return np.asarray(self.is_anchor | [node in static for node in self.ids])

    @property
    def ends(self) -> Array:
        """The nodes (m, 3 or 4) of each link: from, to, its `ref` or else `to`, any `ref_from`."""
        ref = self.links[:, 1] if self.ref is None else self.ref
        ends = np.column_stack([self.links, ref])
        return ends if self.ref_from is None else np.column_stack([ends, self.ref_from])

    @property
    def anchors(self) -> dict[Any, Array]:
        return {self.ids[k]: self.known[k] for k in np.flatnonzero(self.is_anchor)}

    @property
    def readings(self) -> dict[str, Array]:
        """The columns that hold a reading, by kind."""
        columns = {kind: getattr(self, kind) for kind in KINDS}
        return {k: v for k, v in columns.items() if v is not None and not np.isnan(v).all()}

    def __repr__(self) -> str:
        counts = f"{len(self.ids)} nodes, {self.is_anchor.sum()} anchors, {len(self.links)} links"
        return f"<Network: {self.dim}-D, {counts}, {' and '.join(self.readings)}>"

    @property
    def lacks_time(self) -> Array:
        """(m,): the links that read something of a moving node, but do not say when."""
        read = np.any([~np.isnan(column) for column in self.readings.values()], axis=0)
        untimed = True if self.time is None else np.isnan(self.time)
        return np.asarray(untimed & read & ~self.is_static[self.ends].all(axis=1))

    def checked_time(self) -> Array:
        """Each link's time (m,), for tracking. A link that needs none gets the earliest."""
        if self.time_fault:
            raise InputError(self.time_fault)
        if self.time is None or np.isnan(self.time).all():
            raise InputError(
                "tracking needs the time of each reading: a column time, or Network(time=...)"
            )
        if (lacking := self.lacks_time).any():
            raise InputError(f"link {lacking.argmax()} has a reading, but no time")
        return np.where(np.isnan(self.time), np.nanmin(self.time), self.time)

    def check_tilts(self) -> None:
        """A plan has no heights, so there the devices that read angles must be about level."""
        if self.dim == 3 or "local_azimuth" not in self.readings:
            return
        readers = self.links[~np.isnan(self.readings["local_azimuth"]), 0]
        if (steep := np.abs(np.cos(self.tilts).prod(axis=1))[readers] < _UPRIGHT).any():
            raise InputError(
                f"'{self.ids[readers[steep.argmax()]]}' is tilted by more than 45 degrees, which "
                "needs a 3-D network: give the anchors a z"
            )

    def _settle_surface(self) -> None:
        """Check the surface's options, and stand the anchors that lack a height on the terrain."""
        if (
            self.range_path not in ("straight", "geodesic")
            or not 0 <= self.height_sigma < LARGEST_NUMBER
        ):
            raise InputError("range_path is straight or geodesic, and height_sigma is zero or more")
        if self.surface is None:
            if self.range_path == "geodesic" or self.height_sigma:
                raise InputError("geodesic ranges and a height sigma need a surface")
            return
        if self.range_path == "geodesic":
            self.surface = self.surface.for_geodesics()
        self.known = np.pad(self.known, ((0, 0), (0, 3 - self.dim)), constant_values=np.nan)
        for node in np.flatnonzero(np.isnan(self.known[:, 0]) & ~np.isnan(self.known[:, 2]))[:1]:
            raise InputError(
                f"'{self.ids[node]}' has a known height, but the surface sets its height"
            )
        if (low := ~np.isnan(self.known[:, 0]) & np.isnan(self.known[:, 2])).any():
            if not self.surface.level:
                raise InputError(f"anchor '{self.ids[low.argmax()]}' needs a z on this surface")
            self.known[low, 2] = self.surface.foot(np.nan_to_num(self.known[low]))[0][:, 2]

    def _references(
        self, name: str, refs: list[Any], place: dict[Any, int], others: Array
    ) -> Array | None:
        """The nodes (m,) of a column of references, which must differ from `others` (m, k)."""
        (ordinal, kinds), readings = REFERENCES[name], self.readings
        if not (used := {kind: ~np.isnan(readings[kind]) for kind in kinds if kind in readings}):
            return None
        if len(refs) != len(self.links):
            raise InputError(f"{next(iter(used))} readings need a {name} for each link")
        ref = np.array([place.get(node, -1) for node in refs])
        for kind, rows in used.items():
            if KINDS[kind].nodes < 4:  # the reference's own zero says nothing
                own = (ref == self.links[:, 1]) & (readings[kind] == 0)
                readings[kind][own], rows[own] = np.nan, False
            if (bad := rows & ((ref < 0) | (ref[:, None] == others).any(axis=1))).any():
                raise InputError(
                    f"the {kind} of link {bad.argmax()} needs a {ordinal} node as its {name}"
                )
        return np.where(np.any(list(used.values()), axis=0), ref, self.links[:, 1])

    def _column(self, name: str, values: ArrayLike | None) -> Array | None:
        if values is None:
            return None
        column = _numbers(name, values)
        if column.shape != (len(self.links),):
            raise InputError(
                f"{name} has shape {column.shape}, but there are {len(self.links)} links"
            )
        return column

    def _sigma(self, name: str, values: ArrayLike | None) -> Array | None:
        if values is None:
            return None
        sigma = _numbers(name, values)
        if sigma.ndim:
            self._column(name, sigma)
        for kind, column in self.readings.items():
            bad = ~(sigma >= 0) & ~np.isnan(column)
            if KINDS[kind].sigma_name == name and bad.any():
                at = f"{name}[{bad.argmax()}]" if sigma.ndim else name
                raise InputError(
                    f"{at} must be zero or more, not {sigma[bad][0] if sigma.ndim else sigma}"
                )
        return sigma


def _from_data_frame(frame: Any, geographic: bool) -> tuple[dict[Any, Array], bool]:
    """Coordinates by id, and whether they are geographic. Ids are a column `id`, or the index."""
    titles = {str(title).strip().lower(): title for title in frame.columns}
    ids = (frame[titles.pop("id")] if "id" in titles else frame.index).tolist()
    if {"lat", "lon"} <= titles.keys() and (geographic or "x" not in titles):
        axes, geographic = ["lat", "lon", "alt"], True
    elif {"x", "y"} <= titles.keys():
        axes = ["x", "y", "z"]
    elif list(titles) in (["0", "1"], ["0", "1", "2"]):
        axes = list(titles)
    else:
        raise InputError(f"anchors needs the columns x and y, or lat and lon, not {listed(titles)}")
    if len(set(ids)) < len(ids):
        raise InputError(f"anchors has two rows for '{Counter(ids).most_common(1)[0][0]}'")
    points = np.column_stack(
        [_numbers(f"anchors' {a}", frame[titles[a]]) for a in axes if a in titles]
    )
    points = points[:, :2] if np.isnan(points[:, 2:]).all() else points
    return dict(zip(ids, points, strict=True)), geographic


def _as_surface(given: Any) -> Surface | None:
    surface = named_shape(given) if isinstance(given, str) else given
    if given is not None and not isinstance(surface, Surface):
        raise InputError(
            f"the surface '{given!s:.80}' is none of plane, wgs84, sphere:RADIUS and "
            "cylinder:RADIUS. For a file, pass locmds.read_surface(path)."
        )
    return surface


def _unmasked_ids(ids: Iterable[Any] | None) -> list[Any]:
    """With None for what a masked array hides."""
    return [] if ids is None else list(ids.tolist() if isinstance(ids, np.ndarray) else ids)


def _numbers(name: str, values: Any) -> Array:
    try:
        array = as_floats(values).copy()
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if (huge := np.abs(array) > LARGEST_NUMBER).any():
        raise InputError(f"{name} holds {array[huge][0]}, which is too large; NaN marks a gap")
    return array


def _number_nodes(placed: list[Any], links: Any, more: list[Any]) -> tuple[list[Any], Array]:
    """The ids, and the links as indices into them."""
    ids: list[Any]
    if hasattr(links, "columns"):  # a DataFrame, which would yield its titles
        links = links.to_numpy(object)
    if hasattr(links, "filled") and links.mask.any():
        raise InputError("links has masked ids; mask the readings instead")
    if isinstance(links, np.ndarray) and links.dtype.kind in "iu" and links.shape[1:] == (2,):
        if not all(isinstance(node, int | np.integer) for node in placed):
            raise InputError("links is an integer array, so the anchors' ids must be integers too")
        if min([links.min(initial=0), *placed]) < 0:
            raise InputError("integer ids cannot be negative")
        count = int(max([links.max(initial=0), *placed, *more])) + 1
        check_limit("nodes", count, "the network")
        ids, ends = list(range(count)), links.astype(np.int64, order="C")
    else:
        try:
            pairs = links.tolist() if isinstance(links, np.ndarray) else links
            named = [node for first, second in pairs for node in (first, second)]
            ids = list(dict.fromkeys([*placed, *named, *more]))
        except (TypeError, ValueError):
            raise InputError(
                "links must be pairs of ids, such as [('A', 'T'), ('B', 'T')]"
            ) from None
        if all(isinstance(node, int | np.integer) for node in ids):
            ids.sort()
        place = {node: k for k, node in enumerate(ids)}
        ends = np.fromiter(map(place.__getitem__, named), np.int64).reshape(-1, 2)
    check_limit("readings", len(ends), "the network")
    if (loops := ends[:, 0] == ends[:, 1]).any():
        raise InputError(f"link {loops.argmax()} joins '{ids[ends[loops.argmax(), 0]]}' to itself")
    return ids, ends


def _coordinates(
    given: dict[Any, Any], place: dict[Any, int], count: int, dim: int | None
) -> Array:
    known = None
    for node, point in given.items():
        point = _numbers(f"anchor '{node}'", point)
        dim = dim or (point.size if point.size in (2, 3) else 2)
        if point.shape != (dim,):
            raise InputError(f"anchor '{node}' has {point.size} coordinates; expected {dim}")
        if np.isnan(point[0]) != np.isnan(point[1]):
            raise InputError(f"anchor '{node}' has only one of x and y; give both or neither")
        known = np.full((count, dim), np.nan) if known is None else known
        known[place[node]] = point
    if dim not in (None, 2, 3):
        raise InputError(f"dim must be 2 or 3, not {dim}")
    return np.full((count, dim or 2), np.nan) if known is None else known


def _by_node(
    name: str, given: Any, place: dict[Any, int], count: int, shape: tuple[int, ...] = ()
) -> Array:
    """From a map by id, one value of this shape or a value per node. What is not given is NaN."""
    values = np.full((count, *shape), np.nan)
    if isinstance(given, Mapping):
        if strangers := given.keys() - place.keys():
            raise InputError(f"{name} names '{strangers.pop()}', which is not a node")
        for node, value in given.items() if shape else ():
            if np.shape(value) != shape:
                raise InputError(f"{name} needs {shape[0]} numbers for '{node}', not {value}")
        numbers = _numbers(name, list(given.values()))
        values[[place[node] for node in given]] = numbers.reshape(len(given), *shape)
    elif given is not None:
        if np.shape(given) not in (shape, (count, *shape)):
            raise InputError(f"{name} has shape {np.shape(given)}, but there are {count} nodes")
        values[:] = _numbers(name, given)
    return values
