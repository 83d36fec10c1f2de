synchronous: false
