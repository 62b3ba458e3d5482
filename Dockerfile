# Debian 12, or a site's own image of it.
ARG BASE_IMAGE=debian:12.15-slim

FROM ${BASE_IMAGE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*
# Singularity mounts the host's home folder, whose Python packages must stay out.
ENV PATH=/opt/bidsfibe/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 \
    PYTHONNOUSERSITE=1 \
    PYTHONSAFEPATH=1

FROM python AS build
COPY deploy/requirements.txt /source/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-pip \
    && python3 -m venv --without-pip /opt/bidsfibe \
    && pip --python /opt/bidsfibe install --no-cache-dir --no-deps --prefer-binary \
        --requirement /source/requirements.txt \
    && cd /opt/bidsfibe/lib/python3*/site-packages \
    && find dipy nibabel numba pandas scipy sklearn -type d -name tests -prune \
        -exec rm -r {} +
COPY pyproject.toml README.md LICENSE deploy/warm_caches.py /source/
COPY bidsfibe /source/bidsfibe
RUN pip --python /opt/bidsfibe install --no-cache-dir --no-deps /source \
    && pip --python /opt/bidsfibe check \
    && python /source/warm_caches.py \
    && chmod -R a+rX /opt/bidsfibe

FROM python
# Boutiques starts a login shell, which resets PATH.
RUN ln -s /opt/bidsfibe/bin/bidsfibe /usr/local/bin/
COPY --from=build /opt/bidsfibe /opt/bidsfibe
ARG VERSION
ARG REVISION
LABEL org.opencontainers.image.title="bidsfibe" \
      org.opencontainers.image.description="Which few brain measures predict an outcome, how well, and whether that is real" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
USER 1000:1000
ENTRYPOINT ["bidsfibe"]
