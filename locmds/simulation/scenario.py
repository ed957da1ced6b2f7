"""What a scenario may say. Lengths are metres; a key that ends in _deg is in degrees."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from locmds.errors import suggestion
from locmds.limits import LARGEST_NUMBER, LIMITS


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


Number = Annotated[
    float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER), BeforeValidator(_not_boolean)
]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Count = Annotated[Whole, Field(ge=1)]
Length = Annotated[Number, Field(gt=0)]
Sigma = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Point = Annotated[list[Number], Field(min_length=2, max_length=3)]
Corner = Annotated[list[Number], Field(min_length=2, max_length=2)]
Ring = Annotated[list[Corner], Field(min_length=3)]
Interval = Annotated[Corner, BeforeValidator(lambda v: v if isinstance(v, list) else [v, v])]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def _exactly_one(self, *names: str) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"give exactly one of {', '.join(names)}")

    def _ordered(self, name: str) -> None:
        if (interval := getattr(self, name)) and interval[0] > interval[1]:
            raise ValueError(f"{name} is [lowest, highest]; swap the two")


class Ground(Section):
    """A surface."""

    plane: Annotated[list[Length], Field(min_length=2, max_length=2)] | None = None
    sphere: Length | None = Field(None, description="The radius.")
    cylinder: Annotated[list[Length], Field(min_length=2, max_length=2)] | None = Field(
        None, description="[radius, length]"
    )
    file: str | None = Field(
        None, description="A mesh or terrain file; or sample_terrain, or wgs84."
    )
    cell: Interval | None = Field(None, description="The cell size of a plain array.")
    window: Annotated[list[Number], Field(min_length=4, max_length=4)] | None = Field(
        None, description="Of terrain: [west, south, east, north]."
    )
    height_sigma: Sigma = Field(0.0, description="How far the true ground is from this map.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._exactly_one("plane", "sphere", "cylinder", "file")
        return self


class Region(Section):
    surface: Ground | None = None
    box: Annotated[list[Length], Field(min_length=2, max_length=3)] | None = None
    polygon: Ring | str | None = Field(None, description="Corners, or WKT.")
    holes: list[Ring] = []
    walls: list[Annotated[list[Corner], Field(min_length=2)]] | str = Field(
        [], description="Lines, or a floor plan's file: GeoJSON, WKT or DXF."
    )
    wall_delay: Interval | None = Field(
        None, description="The length that a wall adds; each draws its own from [lowest, highest]."
    )
    wall_loss_db: Interval | None = Field(None, description="Likewise, what a wall takes from RSS.")
    height: Length | None = Field(None, description="Makes a polygon 3-D.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.box or self.polygon or self.surface or not self.walls:
            self._exactly_one("box", "polygon", "surface")
        elif self.holes:
            raise ValueError("holes need a box or a polygon")
        for name in ("wall_delay", "wall_loss_db"):
            self._ordered(name)
            if min(getattr(self, name) or [0]) < 0:
                raise ValueError(f"a wall only delays and weakens, so {name} cannot be negative")
        if self.surface and (self.holes or self.walls or self.height):
            raise ValueError("a surface has no holes, walls or height")
        if self.box and self.height:
            raise ValueError("a box takes its height as a third number: box: [w, d, h]")
        self.floor()
        return self

    @property
    def ceiling(self) -> float | None:
        return self.box[2] if self.box and len(self.box) == 3 else self.height

    @property
    def dim(self) -> int:
        return 3 if self.ceiling or self.surface else 2

    @property
    def has_walls(self) -> bool:
        return bool(self.polygon or self.holes or self.walls)

    def floor(self) -> Any:
        """The shapely polygon that nodes lie in; None for a plain box, or for walls alone."""
        if not self.has_walls or not (self.box or self.polygon):
            return None
        import shapely

        if self.box:
            outline = shapely.Polygon([(0, 0), (self.box[0], 0), self.box[:2], (0, self.box[1])])
        elif isinstance(self.polygon, str):
            outline = shapely.from_wkt(self.polygon, on_invalid="ignore")
            if not isinstance(outline, shapely.Polygon) or outline.is_empty:
                raise ValueError("polygon is not WKT such as POLYGON ((0 0, 9 0, 9 9, 0 0))")
        else:
            outline = shapely.Polygon(self.polygon)
        floor = shapely.force_2d(outline)
        floor = shapely.Polygon(floor.exterior, [*floor.interiors, *self.holes])
        if not floor.is_valid:
            raise ValueError(f"the polygon is not valid: {shapely.is_valid_reason(floor)}")
        return floor


class Nodes(Section):
    at: list[Point] | dict[str, Point] | None = Field(None, description="A list, or a map by id.")
    count: Annotated[Whole, Field(le=LIMITS["nodes"])] | None = None
    layout: Literal["uniform", "grid", "clustered", "perimeter", "corners"] = "uniform"
    clusters: Annotated[Count, Field(le=LIMITS["nodes"])] = 3
    spread: Length | None = Field(None, description="Sigma of a cluster; a tenth of the region.")
    z: Interval | None = Field(None, description="A height, or [lowest, highest].")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._exactly_one("at", "count")
        self._ordered("z")
        if self.at is not None and (self.layout != "uniform" or self.z):
            raise ValueError("layout and z go with count, not with at")
        return self

    @property
    def points(self) -> list[list[float]]:
        return list(self.at.values()) if isinstance(self.at, dict) else self.at or []

    @property
    def size(self) -> int:
        return self.count or len(self.points)

    def ids(self, prefix: str) -> list[str]:
        if isinstance(self.at, dict):
            return list(self.at)
        return [f"{prefix}{k + 1}" for k in range(self.size)]


class Anchors(Nodes):
    sigma: Sigma = Field(0.0, description="Error of each surveyed coordinate.")


class Sources(Nodes):
    known_height: bool = False


Route = Annotated[list[Point], Field(min_length=1)]


class Motion(Section):
    """How sources move: by their waypoints, or else by a random walk inside the region."""

    duration: Length = Field(description="Seconds.")
    rate: Length = Field(description="Rounds a second. In a round, each link is read once.")
    speed: Length = Field(1.0, description="Metres a second; of a walk, the RMS.")
    persistence: Length = Field(5.0, description="Seconds in which a walk forgets its velocity.")
    waypoints: Route | dict[str, Route] | None = Field(None, description="A list, or lists by id.")

    @property
    def rounds(self) -> int:
        return max(round(self.duration * self.rate), 2)


class Links(Section):
    radius: Length | None = None
    nearest: Count | None = Field(None, description="Link each node to this many nearest ones.")
    loss: Annotated[Share, Field(lt=1)] = 0.0
    through_walls: bool = True
    between: Literal["all", "anchors_and_sources"] | None = Field(
        None, description="anchors_and_sources leaves out links between two nodes of one kind."
    )
    line_of_sight: Sigma | None = Field(None, description="Terrain blocks antennas this high.")


class Blocked(Section):
    bias: Interval = Field(description="Added length: a number, or uniform in [lowest, highest].")
    share: Share | None = Field(None, description="Of all links; left out, those across a wall.")
    law: Literal["uniform", "exponential"] | None = Field(
        None, description="With exponential, bias is the mean."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._ordered("bias")
        if self.bias[0] < 0:
            raise ValueError("a blocked path only lengthens a range, so bias cannot be negative")
        if self.law == "exponential" and self.bias[0] != self.bias[1]:
            raise ValueError("an exponential bias is one number, its mean")
        return self


class Outliers(Section):
    share: Share
    max: Length | None = Field(None, description="They are uniform up to this; the longest link.")


RangeLaw = Literal["gaussian", "proportional", "lognormal", "gamma"]
OwnCode = Annotated[str, Field(pattern=":")] | SkipJsonSchema[Callable[..., Any]]


class RangeNoise(Section):
    sigma: Sigma = Field(description="Metres; a fraction for proportional and lognormal.")
    law: RangeLaw | OwnCode = Field("gaussian", description="Or your own: package.module:name.")

    @field_validator("law", mode="before")
    @classmethod
    def _known(cls, law: Any) -> Any:
        if not (callable(law) or ":" in str(law) or law in get_args(RangeLaw)):
            raise ValueError(
                f"there is no law '{law}'. {suggestion(str(law), get_args(RangeLaw))} "
                "Your own is named as package.module:name."
            )
        return law

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.law == "lognormal" and self.sigma > 3:
            raise ValueError("a lognormal sigma is of ln(range), and at most 3; 0.1 is about 10 %")
        return self


class Range(RangeNoise):
    path: Literal["straight", "geodesic"] = "straight"
    blocked: Blocked | None = None
    outliers: Outliers | None = None


class AngleNoise(Section):
    sigma_deg: Annotated[Sigma, Field(le=180)] | None = None
    bound_deg: Annotated[Sigma, Field(le=160)] | None = Field(None, description="Holds 90 %.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._exactly_one("sigma_deg", "bound_deg")
        return self


class Aoa(AngleNoise):
    frame: Literal["common", "local"] = "common"
    at: Literal["all", "anchors"] = "all"
    elevation: bool = Field(True, description="In 3-D, measure elevation as well.")
    anchor_headings: Literal["unknown", "known"] = "unknown"
    pitch_deg: Interval | None = Field(
        None, description="Nose up, so -90 faces the floor. Each device draws its own from a range."
    )
    roll_deg: Interval | None = Field(None, description="Likewise, right side down.")

    @model_validator(mode="after")
    def _check_tilt(self) -> Self:
        for name, largest in (("pitch_deg", 90), ("roll_deg", 180)):
            self._ordered(name)
            if max(map(abs, getattr(self, name) or [0])) > largest:
                raise ValueError(f"{name} lies between -{largest} and {largest}")
        if self.tilted and self.frame != "local":
            raise ValueError("a tilted device reads in its own frame; add frame: local")
        return self

    @property
    def tilted(self) -> bool:
        return any([*(self.pitch_deg or ()), *(self.roll_deg or ())])


class EdgeAngles(AngleNoise):
    pairs: Literal["all", "adjacent"] = Field("all", description="adjacent: that share a node.")
    erasure: Annotated[Share, Field(lt=1)] = Field(0.0, description="The chance of a gap.")


class Rss(Section):
    sigma_db: Sigma
    p0: Number = Field(-40.0, description="dBm at 1 m.")
    exponent: Length = 2.5


class Tdoa(Section):
    sigma: Sigma = Field(description="Of each arrival, as a length. A source hears the anchors.")


class Measurements(Section):
    range: Range | None = None
    aoa: Aoa | None = None
    edge_angles: EdgeAngles | None = None
    rss: Rss | None = None
    tdoa: Tdoa | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(vars(self).values()):
            raise ValueError("give at least one kind of reading, such as range: {sigma: 0.1}")
        return self


class Assumptions(Section):
    """The noise that solvers are told of, where it is not the noise drawn."""

    range: RangeNoise | Literal["unknown"] | None = None
    aoa: AngleNoise | Literal["unknown"] | None = None
    edge_angles: AngleNoise | Literal["unknown"] | None = None
    rss: Rss | Literal["unknown"] | None = None
    tdoa: Tdoa | Literal["unknown"] | None = None
    anchor_sigma: Sigma | None = None
    region: bool = Field(False, description="Tell solvers that sources lie in the region.")
    link_radius: bool = Field(False, description="Tell solvers the link radius.")
    # None, so that it stays out of the record by which an earlier study's folder is recognised.
    walls: bool | None = Field(None, description="Tell solvers where the walls are.")


class Scenario(Section):
    title: str | None = Field(None, coerce_numbers_to_str=True)
    seed: Whole = 0
    trials: Count = 1000
    region: Region
    anchors: Anchors = Anchors(count=0)
    sources: Sources
    motion: Motion | None = None
    links: Links = Links()
    measurements: Measurements
    assume: Assumptions = Assumptions()
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    solvers: Annotated[list[Any], Field(min_length=1)] = ["ml"]
    versions: dict[str, str] = Field({}, description="Written with results; never read.")

    @model_validator(mode="before")
    @classmethod
    def _tracked(cls, data: Any) -> Any:
        moves = isinstance(data, dict) and data.get("motion") and "solvers" not in data
        return data | {"solvers": ["ml", "filter", "smoother"]} if moves else data

    @field_validator("anchors", "links", "assume", "sweep", mode="before")
    @classmethod
    def _left_empty(cls, value: Any, info: Any) -> Any:
        return cls.model_fields[info.field_name].default if value is None else value

    @property
    def ids(self) -> list[str]:
        return self.anchors.ids("A") + self.sources.ids("S")

    @property
    def nodes(self) -> int:
        return self.anchors.size + self.sources.size

    @property
    def bearings(self) -> list[str]:
        """The kinds of reading that `aoa` gives."""
        if not (aoa := self.measurements.aoa):
            return []
        level = "azimuth" if aoa.frame == "common" else "local_azimuth"
        return [level] + ["elevation"] * (aoa.elevation and self.region.dim == 3)

    @property
    def kinds(self) -> list[str]:
        """The kinds of reading that are drawn."""
        measured = self.measurements
        kinds = ["range"] * bool(measured.range) + self.bearings
        kinds += [kind for kind in ("rss", "tdoa") if getattr(measured, kind)]
        if angles := measured.edge_angles:
            kinds += ["adoa", "edge_angle"] if angles.pairs == "all" else ["adoa"]
        return kinds
