#!/usr/bin/env bash
# Creates the stream ORDERS, as an application would.
stream='{"name": "ORDERS", "subjects": ["orders"], "num_replicas": '${REPLICAS:?}'}'

create() (
  exec 3<>/dev/tcp/nats/4222
  printf '%s\r\n' 'CONNECT {}' 'SUB answer 1' "PUB \$JS.API.STREAM.CREATE.ORDERS answer ${#stream}" "$stream" >&3
  answer=$(timeout 5 grep -m 1 '^{' <&3) && echo "$answer" && [[ $answer != *'"error"'* ]]
)
until create; do sleep 1; done
