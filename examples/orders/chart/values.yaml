# Without it, the orders live and die with the pod.
durable: true
token: change-me-orders
