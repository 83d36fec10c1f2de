smartShutdownTimeout: 180
