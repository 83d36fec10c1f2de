preVote: true
