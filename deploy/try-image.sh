#!/bin/bash
# Run the images that build-image.sh left in FOLDER under a hospital's conditions. Needs root.
#   deploy/try-image.sh FOLDER
set -euo pipefail
deploy=$(realpath "$(dirname "$0")")
cd "${1:?Give the folder that build-image.sh wrote}"
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
if [ "$(readlink /proc/self/ns/net)" = "$(readlink "/proc/$PPID/ns/net")" ]; then
    # No network from here on, and the mounts below vanish with this script.
    exec unshare --net --mount "$deploy/try-image.sh" "$PWD"
fi

check() {
    echo "== $1"
    "${@:2}" || { echo "FAILED: $1" >&2 && exit 1; }
}

container=$(buildah from localhost/bidsfibe)
trap 'umount --recursive root; buildah rm "$container" >/dev/null' EXIT
rm -rf try
mkdir -p root try/{out,data,singularity}
chown 1234 try/out
image=$(buildah mount "$container")
mkdir -p "$image"/{data,out}
mount --bind -o ro "$image" root
mount --bind -o ro try/data root/data
mount --bind try/out root/out
mount -t proc proc root/proc
mount -t tmpfs -o size=64m tmpfs root/tmp
mount -t tmpfs -o size=64m tmpfs root/dev
mkdir -m 1777 root/dev/shm
for device in null zero urandom; do
    touch "root/dev/$device" && mount --bind "/dev/$device" "root/dev/$device"
done
read -ra variables < <(buildah inspect --format '{{range .Docker.Config.Env}}{{.}} {{end}}{{println}}' "$container")

# A read-only root, 64 MB of /tmp and /dev/shm, an unknown uid and no HOME.
inside() { env -i "${variables[@]}" "$(command -v chroot)" --userspec=1234:1234 root "$@"; }
compiled() { find "$1" -name '*.nbc' | wc -l; }

megabytes=$(du -s --block-size=1MB "$image" | cut -f1)
check "The image is under 1,200 MB: $megabytes" test "$megabytes" -lt 1200
check "The demo runs" inside bidsfibe --demo /out/demo
check "It writes the listed files" "$deploy/check-outputs.sh" try/out/demo/out
check "It compiles no kernel" test "$(compiled try/out/demo)" -eq "$(compiled root/opt/bidsfibe)"

cp -r try/out/demo/bids/. try/data
inside taskset -c 0 bidsfibe /data /out/one group --target age --method fibe 2>&1 | tee try/one.log
check "One allotted CPU means one process, on read-only input" grep -q "using 1 CPU" try/one.log
check "Its results equal the demo's" \
    cmp try/out/{demo/out,one}/group/main/age/fibe/predictions.tsv
check "matplotlib has its cache" test "$(grep -ciE 'matplotlib|font' try/one.log)" -eq 0

check "A CPU that the kernels do not suit compiles its own" \
    inside env NUMBA_CPU_NAME=generic bidsfibe /data /out/one group --name generic \
    --target age --method fibe --model tree --no-tune --max-features 2 --cv 2 --folds 2
check "It keeps them in the work folder" \
    test "$(compiled try/out/one)" -gt "$(compiled root/opt/bidsfibe)"

chown nobody try/singularity
check "Singularity runs both levels for an ordinary user" \
    runuser -u nobody -- env HOME="$PWD/try/singularity" APPTAINER_TMPDIR="$PWD/try/singularity" \
    "$(command -v apptainer)" run --unsquash --cleanenv --containall \
    --bind try/data:/data:ro --bind try/singularity:/out \
    bidsfibe.sif /data /out/out group --target age --method fibe
check "Its results equal the Docker image's" \
    cmp try/{out/one,singularity/out}/group/main/age/fibe/predictions.tsv
echo "All checks passed."
