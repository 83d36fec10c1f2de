version: 4.0.5
# The queue beside the quorum queue: `stream`, or `classic`, which a policy mirrors.
type: stream
