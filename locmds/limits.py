"""The largest input that is accepted. Each limit is far above real use."""

from locmds.errors import InputError

LIMITS = {
    "nodes": 5_000_000,
    "readings": 50_000_000,
    "rows of trials": 200_000_000,
    "rows at a rate": 5_000_000,
    "tags that read each other": 100,
    "faces": 10_000_000,
    "wall segments": 100_000,
    "devices to calibrate": 2_000,
    "sweep points": 10_000,
    "bytes of table": 2_000_000_000,
    "characters on a line": 1_000_000,
    "bytes of YAML": 10_000_000,
    "YAML values, with aliases expanded": 1_000_000,
    "levels of YAML nesting": 30,
}
LARGEST_NUMBER = 1e15


def check_limit(what: str, count: float, place: object) -> None:
    if count > LIMITS[what]:
        raise InputError(f"{place}: {count:,.0f} {what} is past the limit of {LIMITS[what]:,}")


def check_memory(needed: float, what: str) -> None:
    """Refuse at once a job that would need more bytes than the machine has."""
    import psutil

    if needed > (total := psutil.virtual_memory().total):
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB; this machine has {total / 1e9:,.1f} GB"
        )
