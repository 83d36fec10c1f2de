#!/bin/sh
# As in the stock image, `server` reads /openbao/config, and anything that is no program is a bao command.
if [ "${1:-}" = server ]; then
  shift
  exec bao server -config=/openbao/config "$@"
fi
command -v "${1:-}" >/dev/null || set -- bao "$@"
exec "$@"
