# One image for the client, the scheduler and the workers, which must have the same flatdist.
# Build it from the top of the checkout: docker build -f deploy/Dockerfile -t flatdist .
FROM python:3.12-slim
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY flatdist /source/flatdist
RUN pip install --no-cache-dir --constraint /source/requirements.lock "/source[s3]" bokeh \
    && useradd --create-home --uid 1000 flatdist \
    && install -d -o flatdist /data
USER flatdist
ENV NUMBA_CACHE_DIR=/home/flatdist/.cache/numba
WORKDIR /data
CMD ["flatdist", "--help"]
