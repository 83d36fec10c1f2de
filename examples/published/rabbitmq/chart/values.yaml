version: 4.0.5
# `quorum`, `stream`, or `classic`, which a policy then mirrors.
type: quorum
