#!/bin/bash
# Before a release: installs the committed checkout in both of the ways that users do, each in a new
# environment. It runs flight without the ground extra, and the quick demo and a starter model with it.
set -euo pipefail

checkout=$(dirname "$(dirname "$(realpath "$0")")")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

export ORBAYES_QUICK=1
printf '%s\n' wavelength,width,gain,offset {490,560,665,842},40,0.0001,0 >camera.csv
git clone --quiet "$checkout" source
"$checkout/.venv/bin/python" -m build --outdir dist source >/dev/null
for origin in "file://$(realpath dist/*.whl)" "git+file://localhost$checkout"; do
    rm -rf venv
    python3 -m venv venv
    venv/bin/pip install --quiet "orbayes @ $origin"
    venv/bin/orbayes-flight classify source/tests/samples/capture.bil --model source/tests/samples/model-v1.orb \
        --out capture.orbp --overwrite
    venv/bin/pip install --quiet --constraint source/constraints.txt "orbayes[ground] @ $origin"
    venv/bin/orbayes-hil demo --out demo --overwrite
    venv/bin/orbayes train --starter --sensor camera.csv --out starter --overwrite
    venv/bin/orbayes simulate --sensor camera.csv --out first.hdr --overwrite
    venv/bin/orbayes-flight classify first.hdr --model starter/sparse.orb --out first.orbp --overwrite
done
