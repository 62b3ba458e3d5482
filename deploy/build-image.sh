#!/bin/bash
# Build the Docker and Singularity images with no Docker engine and no image registry.
# Needs root, debootstrap, buildah and apptainer. A second run reuses the unchanged layers.
#   deploy/build-image.sh FOLDER    leaves bidsfibe.tar and bidsfibe.sif in FOLDER
set -euo pipefail
source=$(realpath "$(dirname "$0")/..")
mkdir -p "${1:?Give a folder with 15 GB free}"
cd "$1"
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs

if ! buildah inspect --type image localhost/bidsfibe-base >/dev/null 2>&1; then
    [ -x base/bin/bash ] || debootstrap --variant=minbase bookworm base
    rm -rf base/var/cache/apt/archives/*.deb base/var/lib/apt/lists/* base/usr/share/{locale,man}/*
    container=$(buildah from scratch)
    buildah copy --quiet "$container" base /
    buildah commit --quiet --rm "$container" localhost/bidsfibe-base
fi

# The host's certificates let pip through a site's proxy. They are mounted, and not stored.
mkdir -p pip
printf '[global]\ncert = /etc/xdg/pip/host.crt\n' >pip/pip.conf
cp /etc/ssl/certs/ca-certificates.crt pip/host.crt
buildah bud --layers --format docker --tag localhost/bidsfibe \
    --volume "$PWD/pip:/etc/xdg/pip:ro" \
    --build-arg BASE_IMAGE=localhost/bidsfibe-base \
    --build-arg VERSION="$(sed -n 's/^__version__ = "\(.*\)"/\1/p' "$source/bidsfibe/__init__.py")" \
    --build-arg REVISION="$(git -C "$source" describe --always --dirty)" \
    "$source"

rm -f bidsfibe.tar
buildah push --quiet localhost/bidsfibe docker-archive:bidsfibe.tar:bidsfibe:latest
apptainer build --force --mksquashfs-args "-Xcompression-level 1" bidsfibe.sif "$source/Singularity.def"
