# The configuration that "make run" uses.
gomaxprocs: {}
sidecar: {}
clonetoken: {}
volumeguard: {}
autonamespace: {}
