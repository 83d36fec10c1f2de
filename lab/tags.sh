# shellcheck shell=bash
# The examples' servers, and the names of their stock images.
# shellcheck disable=SC2034 # The scripts that source this use it.
SERVERS="postgres valkey etcd etcd_newest prometheus rabbitmq rabbitmq3 rabbitmq_newest kafka mariadb mysql mongodb cnpg cnpg_postgres shop"

tag_of() {
  case $1 in
  postgres) echo ghcr.io/zalando/spilo-17:4.0-p2 ;;
  valkey) echo valkey/valkey:8.1 ;;
  etcd) echo quay.io/coreos/etcd:v3.5.16 ;;
  etcd_newest) echo quay.io/coreos/etcd:v3.7.4 ;;
  prometheus) echo prom/prometheus:v2.53.3 ;;
  rabbitmq) echo rabbitmq:4.0.5-management ;;
  rabbitmq3) echo rabbitmq:3.13.7-management ;;
  rabbitmq_newest) echo rabbitmq:4.2.5-management ;;
  kafka) echo apache/kafka:4.4.0 ;;
  mariadb) echo mariadb:11.8 ;;
  mysql) echo mysql:9.6.0 ;;
  mongodb) echo mongo:8.3.7 ;;
  cnpg) echo ghcr.io/cloudnative-pg/cloudnative-pg:1.30.2 ;;
  cnpg_postgres) echo ghcr.io/cloudnative-pg/postgresql:17 ;;
  shop) echo shop:dev ;;
  nats:2.*) echo "$1" ;;
  *) return 1 ;;
  esac
}
