# From the repository's root: docker build -f examples/serve/Dockerfile -t sard .
# Untried.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends build-essential cmake \
    libevent-dev libjansson-dev libjpeg-dev libpng-dev libtiff-dev libwebp-dev
COPY . /source
RUN cmake -S /source -B /build && cmake --build /build --parallel --target sard_cli

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
    libevent-2.1-7 libjansson4 libjpeg62-turbo libpng16-16 libtiff6 libwebpdemux2 \
    && rm -r /var/lib/apt/lists/*
COPY --from=build /build/bin/sard /usr/local/bin/
USER 65534
ENTRYPOINT ["sard", "serve", "--host", "0.0.0.0", "--port", "8080"]
CMD ["/mnt/models"]
