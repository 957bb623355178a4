# From the repository's root: docker build -f deploy/Dockerfile -t otelcol-carrier:0.1.0 .
FROM golang:1.27 AS build
ENV CGO_ENABLED=0
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    make collector carrierctl
RUN mkdir -p /state/carrier && chmod 0700 /state/carrier

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/otelcol-carrier /src/bin/carrierctl /usr/local/bin/
COPY --from=build /src/deploy/collector.yaml /etc/otelcol/
# A new named volume takes its owner from the image.
COPY --from=build --chown=10001:10001 /state /var/lib/otelcol
VOLUME /var/lib/otelcol
USER 10001:10001
ENV PATH=/usr/local/bin LISTEN_ADDRESS=0.0.0.0
EXPOSE 4317 4318 8888 13133
ENTRYPOINT ["otelcol-carrier"]
CMD ["--config", "/etc/otelcol/collector.yaml"]
