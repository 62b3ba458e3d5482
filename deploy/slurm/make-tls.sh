#!/bin/bash
# Write a new key and a Dask configuration into FOLDER. Processes that have DASK_CONFIG=FOLDER
# encrypt all traffic, and accept only each other.
set -euo pipefail
folder=$(realpath "${1:?Give a private folder}")
umask 077
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 90 \
    -subj /CN=bidsfibe -keyout "$folder/key.pem" -out "$folder/cert.pem" 2>"$folder/openssl.log" ||
    { cat "$folder/openssl.log" >&2 && exit 1; }
folder=${folder//\'/\'\'}
cat >"$folder/tls.yaml" <<END
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: '$folder/cert.pem'
      scheduler: &identity {cert: '$folder/cert.pem', key: '$folder/key.pem'}
      worker: *identity
      client: *identity
  # Dask's status pages have no password, so none is served.
  scheduler: {http: {routes: []}}
  worker: {http: {routes: []}}
END
