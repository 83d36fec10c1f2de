image: shop:dev
# The ledger charges each order once, however often a customer or the queue sends it.
idempotent: true
