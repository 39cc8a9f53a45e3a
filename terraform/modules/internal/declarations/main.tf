# Reads the declaration files that Go embeds, and applies the settings to them.
# It never fails: the caller refuses the plan if there are problems.

locals {
  root   = "${path.module}/../../../.."
  common = yamldecode(file("${local.root}/shared/config/common.yaml"))
  known = {
    for path in fileset("${local.root}/functions", "*/declaration.yaml") :
    dirname(path) => yamldecode(file("${local.root}/functions/${path}"))
  }

  named        = try(keys(var.functions), [])
  declarations = { for name, declaration in local.known : name => declaration if contains(local.named, name) }
  settings     = { for name, declaration in local.declarations : name => merge(local.common.settings, try(declaration.settings, {})) }

  # Top-level settings with their defaults. A null counts as absent. Each is looked up
  # alone, so that one that is known only after apply leaves the others known.
  values = {
    for name, settings in local.settings : name => {
      for key, setting in settings : key => try(
        [for value in [try(var.functions[name][key], null), try(setting.default, null)] : value if value != null][0],
        null,
      ) if !strcontains(key, ".")
    }
  }

  # The entries whose "when" holds. With no "when", the comparison fails and so yields true.
  active = {
    for name, declaration in local.declarations : name => {
      for part in ["routes", "rbac", "objects"] : part => [
        for entry in try(declaration[part], []) : entry
        if try(local.values[name][entry.when.setting] == entry.when.value, true)
      ]
    }
  }

  routes = {
    for name, active in local.active : name => [
      for route in active.routes : merge(
        { noNamespaceSelector = false, excludeSelf = false, namespaceExpressions = [], matchConditions = [] },
        { failurePolicy = local.values[name].failurePolicy },
        route,
        { privileged = can(keys(route.privileged)) && try(local.values[name][route.privileged.setting] == route.privileged.value, true) },
      )
    ]
  }
}
