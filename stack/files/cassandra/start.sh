#!/bin/bash
# Chooses this member's seeds, takes what member.py found out, and hands over to the image's entry point.
set -eu
trap 'exit 143' TERM
ordinal=${HOSTNAME##*-}
domain=cassandra-system.svc.cluster.local
# Beside the data, because Cassandra's own folders also exist after a first start that failed.
role_file=/var/lib/cassandra/role

member() { echo "cassandra-$1.cassandra-members.$domain"; }
resolves() { getent hosts "$1" >/dev/null; }
serves() { timeout 2 bash -c ": </dev/tcp/$1/9042" 2>/dev/null; }

# await SECONDS COMMAND...: a member that is pending or lost must not hold the others up for ever.
await() {
  local deadline=$((SECONDS + $1))
  shift
  echo "waiting until: $*"
  until "$@" || [ "$SECONDS" -ge "$deadline" ]; do sleep 0.5; done
}

if [ -s "$role_file" ]; then
  role=$(cat "$role_file") patience=3
else
  # A seed takes its tokens without fetching their rows, so only the founders of a ring may be seeds.
  role=founder patience=60
  if [ "$ordinal" -ge "$SEED_COUNT" ] || serves "cassandra.$domain"; then
    role=joiner
    # Cassandra lets one member join at a time.
    [ "$ordinal" = 0 ] || await 300 serves "$(member $((ordinal - 1)))"
  fi
  # Synced, or a power cut would leave it empty.
  echo "$role" | dd of="$role_file" conv=fsync 2>/dev/null
fi

# Cassandra looks its seeds up once, and exits if none resolves. Its own name always does.
seeds=()
for ((seed = 0; seed < SEED_COUNT; seed++)); do
  [ "$seed $role" != "$ordinal joiner" ] || continue
  seeds+=("$(member "$seed")")
  [ "$role" = joiner ] || await "$patience" resolves "$(member "$seed")"
done

cat /config/cassandra.yaml >"$CASSANDRA_CONF/cassandra.yaml"
# Cassandra does not start with a period that its mode has no use for.
[ "$COMMITLOG_SYNC" = periodic ] ||
  sed -i "/^commitlog_sync_period:/d; s/^commitlog_sync:.*/commitlog_sync: $COMMITLOG_SYNC/" "$CASSANDRA_CONF/cassandra.yaml"
CASSANDRA_SEEDS=$(IFS=, && echo "${seeds[*]}")
CASSANDRA_RACK=$(cat /var/lib/cassandra/rack)
export CASSANDRA_SEEDS CASSANDRA_RACK
if [ -f /var/lib/cassandra/replaces ]; then
  # It listens for one broadcast interval, a minute by default, to be sure that the old member is dead.
  JVM_EXTRA_OPTS+=" -Dcassandra.replace_address_first_boot=$(cat /var/lib/cassandra/replaces)"
  JVM_EXTRA_OPTS+=" -Dcassandra.broadcast_interval_ms=5000"
fi
exec docker-entrypoint.sh cassandra -f
