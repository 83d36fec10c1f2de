#!/bin/sh
# As in the stock image, bare flags are nats-server's.
case ${1:--} in -*) set -- nats-server "$@" ;; esac
exec "$@"
