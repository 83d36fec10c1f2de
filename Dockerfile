# The agent's image, for clusters that cannot be handed the running program: `agent.image`.
# The version is that of rust-toolchain.toml.
FROM rust:1.95.0-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin zonefall

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/zonefall /zonefall
USER 65532:65532
ENTRYPOINT ["/zonefall"]
