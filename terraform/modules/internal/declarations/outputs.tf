output "functions" {
  description = "Each function that is on, with the parts of its declaration that its settings turn on."
  value = {
    for name, declaration in local.declarations : name => {
      settings           = try(jsonencode(merge(var.functions[name], {})), "{}")
      timeout_seconds    = try(ceil(local.values[name].timeoutSeconds), 1)
      namespace_selector = local.values[name].namespaceSelector
      needs_cluster      = contains(try(declaration.needs, []), "cluster")
      needs_key          = contains(try(declaration.needs, []), "key")
      events             = contains(local.routes[name][*].type, "events")
      routes             = local.routes[name]
      rbac               = local.active[name].rbac
      objects            = local.active[name].objects[*].object
    }
  }
}

output "excluded_namespaces" {
  description = "The namespaces for which no webhook is called."
  value       = local.common.excludedNamespaces
}

output "problems" {
  description = "What is wrong with the configuration, each with its path."
  value       = local.problems
}
