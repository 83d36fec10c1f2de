#!/bin/bash
# Takes the stock image's CASSANDRA_* variables, with its defaults, and like it never serves as root.
set -eu
[[ $# != 0 && $1 != -* ]] || set -- cassandra -f "$@"
[ "$1" = cassandra ] || exec "$@"
if [ "$(id -u)" = 0 ]; then
  chown -R cassandra /var/lib/cassandra
  exec su -p cassandra -c 'exec "$@"' -- sh "$0" "$@"
fi

own=$(hostname -i)
[ "${CASSANDRA_LISTEN_ADDRESS:-auto}" != auto ] || CASSANDRA_LISTEN_ADDRESS=$own
[ "${CASSANDRA_BROADCAST_ADDRESS:=$CASSANDRA_LISTEN_ADDRESS}" != auto ] || CASSANDRA_BROADCAST_ADDRESS=$own
: "${CASSANDRA_RPC_ADDRESS:=0.0.0.0}" "${CASSANDRA_BROADCAST_RPC_ADDRESS:=$CASSANDRA_BROADCAST_ADDRESS}"
: "${CASSANDRA_SEEDS:=$CASSANDRA_BROADCAST_ADDRESS}"

# fill FILE SEPARATOR KEY...: sets each key that has a variable.
fill() {
  local key variable
  for key in "${@:3}"; do
    variable=CASSANDRA_${key^^}
    [ -z "${!variable:-}" ] || sed -i -E "s/^([ -]*$key)${2% }.*/\1$2${!variable}/" "$CASSANDRA_CONF/$1"
  done
}
fill cassandra.yaml ': ' seeds cluster_name num_tokens endpoint_snitch {listen,broadcast,rpc,broadcast_rpc}_address
fill cassandra-rackdc.properties = dc rack
exec "$@"
