version: 2.12.1
syncInterval: 2m # the default, or always
