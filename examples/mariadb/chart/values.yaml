# `innodb_flush_log_at_trx_commit`. Only 1 syncs each commit.
flushLog: 1
