# Muster's image: its programs, the libraries that they load, and nothing else.
# scripts/build-image makes the same one without an engine.
#
#   podman build -t muster:0.1.0 .

ARG BUILDER=debian:12
FROM $BUILDER AS builder
WORKDIR /source
# On their own, so that a change to the code does not install the packages again.
COPY scripts/common.sh scripts/install-deps scripts/
RUN scripts/install-deps build
COPY . .
RUN scripts/build-image --unpacked /image

FROM scratch
COPY --from=builder /image /
USER 65532:65532
ENV PATH=/usr/bin
ENTRYPOINT ["/usr/bin/muster"]
