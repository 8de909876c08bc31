FROM python:3.11.13-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
# The lock also pins the development tools. As constraints, it installs only what Headwater needs.
RUN python -m venv /opt/headwater && /opt/headwater/bin/pip install --constraint requirements.lock ".[grpc]"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/headwater /opt/headwater
ENV PATH=/opt/headwater/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home --home-dir /var/lib/headwater headwater
USER 10001
WORKDIR /var/lib/headwater
EXPOSE 8470 8471 4317
ENTRYPOINT ["headwater"]
CMD ["serve", "--host", "0.0.0.0", "--home", "/var/lib/headwater/data"]
