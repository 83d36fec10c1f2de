synchronous: false
failsafe: false
