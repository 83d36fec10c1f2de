# The image shop:dev, for nginx, the API, the workers and the ledger.
FROM debian:13-slim
RUN apt-get update && apt-get install --yes --no-install-recommends nginx python3 python3-pika
