smartShutdownTimeout: 180
synchronous: false
