# Makes each route's secrets, and the ADMITFN_CALLERS that holds their digests.

resource "random_bytes" "secret" {
  for_each = toset(flatten([
    for name, routes in var.routes : [for pair in setproduct(routes, var.versions) : "${name}/${pair[0]}/${pair[1]}"]
  ]))

  length = 32
}
