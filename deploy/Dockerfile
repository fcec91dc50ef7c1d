# From the repository's root: docker build --file deploy/Dockerfile --tag localhost/kubeweir:0.1.0 .

FROM mambaorg/micromamba:2.9.0 AS micromamba

# Debian 12, since a later glibc would keep the program from running on RHEL 9 and Ubuntu 22.04.
FROM rust:1.100-slim-bookworm AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libssl-dev make pkg-config zlib1g-dev
# GCC 16 builds librdkafka, against Debian's headers. Debian's own compiler still links, and so adds no path to /opt.
COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba
RUN micromamba create --yes --prefix /opt/gcc --channel conda-forge gcc=16 gxx=16
ENV CC="/opt/gcc/bin/gcc --sysroot=/" CXX="/opt/gcc/bin/g++ --sysroot=/"
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package kubeweir

# The program alone, for release archives: docker build --target program --output DIR
FROM scratch AS program
COPY --from=build /src/target/release/kubeweir /kubeweir

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates libgcc-s1 libssl3 zlib1g \
 && rm -rf /var/lib/apt/lists/*
COPY --from=program /kubeweir /usr/local/bin/kubeweir
COPY LICENSE /usr/share/doc/kubeweir/LICENSE
LABEL org.opencontainers.image.title="kubeweir" org.opencontainers.image.licenses="Apache-2.0"
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
# A missing library fails the build, and not the pod.
RUN ["kubeweir", "--version"]
EXPOSE 9464
ENTRYPOINT ["kubeweir"]
CMD ["run"]
