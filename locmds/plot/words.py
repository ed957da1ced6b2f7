"""A scenario's keys in words, for titles and axes."""

from collections.abc import Mapping
from typing import Any

_SIGMA = "\N{GREEK SMALL LETTER SIGMA}"
_NAMES = {
    "measurements.range.sigma": (f"range noise {_SIGMA}", ""),  # its unit depends on the law
    "measurements.range.law": ("law of the range noise", ""),
    "measurements.range.blocked.bias": ("bias of a blocked link", "m"),
    "measurements.range.blocked.bias.1": ("largest bias of a blocked link", "m"),
    "measurements.range.blocked.share": ("share of links blocked", ""),
    "measurements.range.outliers.share": ("share of outliers", ""),
    "measurements.aoa.sigma_deg": (f"angle noise {_SIGMA}", "degrees"),
    "measurements.aoa.bound_deg": ("90 % bounding angle", "degrees"),
    "measurements.aoa.frame": ("frame of the angles", ""),
    "measurements.aoa.at": ("angles read at", ""),
    "measurements.edge_angles.sigma_deg": (f"angle noise {_SIGMA}", "degrees"),
    "measurements.edge_angles.bound_deg": ("90 % bounding angle", "degrees"),
    "measurements.edge_angles.erasure": ("share of angles erased", ""),
    "measurements.rss.sigma_db": (f"RSS noise {_SIGMA}", "dB"),
    "measurements.rss.exponent": ("path-loss exponent", ""),
    "measurements.tdoa.sigma": (f"arrival noise {_SIGMA}", "m"),
    "region.wall_delay": ("delay of a wall", "m"),
    "region.wall_delay.1": ("largest delay of a wall", "m"),
    "region.wall_loss_db": ("loss in a wall", "dB"),
    "region.wall_loss_db.1": ("largest loss in a wall", "dB"),
    "region.surface.height_sigma": ("error of the map's heights", "m"),
    "motion.rate": ("rounds a second", ""),
    "motion.speed": ("speed", "m/s"),
    "motion.duration": ("duration", "s"),
    "motion.persistence": ("persistence of the velocity", "s"),
    "links.radius": ("link radius", "m"),
    "links.nearest": ("nearest neighbours linked", ""),
    "links.loss": ("share of packets lost", ""),
    "anchors.count": ("anchors", ""),
    "anchors.sigma": ("anchor position error", "m"),
    "sources.count": ("sources", ""),
    "sources.known_height": ("heights known", ""),
    "assume.walls": ("floor plan known", ""),
    "assume.region": ("region known", ""),
    "assume.link_radius": ("link radius known", ""),
}
_SUFFIXES = {"_deg": "degrees", "_db": "dB"}
_PARTS = {"measurements": "", "assume": "assumed", "aoa": "angle", "rss": "RSS", "tdoa": "TDoA"}
_ANSWERS = {"true": "yes", "false": "no", "null": "none", "none": "none"}


def _name_and_unit(key: str, metric: bool) -> tuple[str, str]:
    """`metric` says that the range sigma is in metres and not a fraction."""
    if key in _NAMES:
        name, unit = _NAMES[key]
        return name, "m" if metric and key == "measurements.range.sigma" else unit
    suffix = next((suffix for suffix in _SUFFIXES if key.endswith(suffix)), "")
    parts = [_PARTS.get(part, part) for part in key.removesuffix(suffix).split(".")]
    return " ".join(filter(None, parts)).replace("_", " "), _SUFFIXES.get(suffix, "")


def axis_title(key: str, metric: bool) -> str:
    name, unit = _name_and_unit(key, metric)
    return f"{name} ({unit})" if unit else name


def value_in_words(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return _ANSWERS.get(str(value).lower(), str(value))


def setting(values: Mapping[str, Any], metric: bool) -> str:
    """A sweep point, such as "link radius: 14 m, floor plan known: yes"."""
    said = []
    for key, value in values.items():
        (name, unit), words = _name_and_unit(key, metric), value_in_words(value)
        said.append(f"{name}: {words} {unit * (words != 'none')}".strip())
    return ", ".join(said)
