#!/usr/bin/env bash
# Install the last commit in clean environments, and run the main jobs from each.
# Usage: installs.sh OLDEST_PYTHON NEWEST_PYTHON    It needs uv.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$checkout" source
uv build --quiet source --out-dir dist

use() (
    cd "$1"
    bin/locmds examples
    bin/locmds run scenarios/rmse_vs_noise.yaml | tail -1
    bin/locmds simulate scenarios/room_3d.yaml --out site
    bin/locmds locate site/measurements.csv --nodes site/nodes.csv --truth site/truth.csv \
        --out positions.csv --plot site.png
    bin/locmds export-c --nodes site/nodes.csv --range-sigma 0.1 --out firmware
    ls lib/*/site-packages/locmds/py.typed scenarios/schema.json
)

for python in "$1" "$2"; do
    for package in dist/*.whl "git+file://$work/source"; do
        echo "== $("$python" --version), $package"
        "$python" -m venv --clear clean
        clean/bin/pip install --quiet "$package"
        use clean
    done
done

echo "== $("$1" --version), the oldest dependencies allowed, and the tests"
"$1" -m venv oldest
uv pip install --quiet --python oldest --resolution lowest-direct -r source/pyproject.toml \
    --all-extras dist/*.whl pygeodesic==0.1.11
use oldest
rm -r source/locmds
cd source && ../oldest/bin/pytest --quiet
