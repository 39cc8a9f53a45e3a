# The checks of shared/config, in the same words. What only a function's own code
# can judge, such as a sidecar template, is refused when the function starts.

locals {
  # A JSON value's type, by its first character. Anything else is a number.
  kinds = { "\"" = "string", t = "boolean", f = "boolean", "[" = "list", "{" = "object", n = "null" }

  # Every declared setting, with the object that would hold it.
  slots = flatten([
    for name, settings in local.settings : [
      for key, setting in settings : {
        at      = "${name}.${key}"
        setting = setting
        key     = reverse(split(".", key))[0]
        parent  = try([var.functions[name], try(var.functions[name][split(".", key)[0]], null)][length(split(".", key)) - 1], null)
        keys    = [for other in keys(settings) : trimprefix(other, "${key}.") if startswith(other, "${key}.")]
      }
    ]
  ])
  declared = [for slot in local.slots : merge(slot, { value = try(slot.parent[slot.key], null) })]

  overrides = flatten([
    for name, values in local.values : [
      for i, entry in try(concat(values.overrides, []), []) :
      { at = "${name}.overrides[${i}]", value = entry, keys = ["mode", "namespaces"], modes = local.settings[name].mode.values }
    ]
  ])
  expressions = flatten([
    for name, values in local.values : [
      for i, entry in try(concat(values.namespaceSelector.matchExpressions, []), []) :
      { at = "${name}.namespaceSelector.matchExpressions[${i}]", value = entry, keys = ["key", "operator", "values"] }
    ]
  ])

  # A selector goes into the webhook as it is. If the API server could not decode it,
  # its error would quote the whole object, and so put the secret in the apply's output.
  selector_parts = flatten([
    [
      for name, values in local.values : [
        for label in try(keys(values.namespaceSelector.matchLabels), []) :
        { at = "${name}.namespaceSelector.matchLabels.${label}", value = values.namespaceSelector.matchLabels[label], setting = { type = "string" } }
      ]
    ],
    [
      for e in local.expressions : [
        { at = "${e.at}.key", value = try(e.value.key, null), setting = { type = "string" } },
        { at = "${e.at}.values", value = try(e.value.values, null), setting = { type = "list" } },
        [for i, value in try(concat(e.value.values, []), []) : { at = "${e.at}.values[${i}]", value = value, setting = { type = "string" } }],
      ]
    ],
  ])

  typed = [
    for part in concat(local.declared, local.selector_parts) :
    merge(part, { kind = lookup(local.kinds, substr(jsonencode(part.value), 0, 1), "number") })
  ]

  # Every object whose keys are fixed.
  objects = concat(
    [{ at = "", value = var.functions, keys = keys(local.known) }],
    [for name, values in local.values : { at = name, value = var.functions[name], keys = keys(values) }],
    [for d in local.declared : d if length(d.keys) > 0],
    local.overrides,
    local.expressions,
  )
  unknown = flatten([
    for object in local.objects : [
      for key in try(keys(object.value), []) : {
        at   = trimprefix("${object.at}.${key}", ".")
        keys = object.keys
        # The valid key that has the most of this one's pairs of letters.
        nearest = substr(reverse(sort([
          for valid in object.keys : format("%03d%s", length([
            for i in range(min(length(key), 64)) : i if strcontains(lower("${valid}$"), substr(lower("${key}$"), i, 2))
          ]), valid)
        ]))[0], 3, -1)
      } if !contains(object.keys, key)
    ]
  ])

  operators = ["In", "NotIn", "Exists", "DoesNotExist"]

  problems = compact(flatten([
    length(local.named) > 0 ? "" : "no function is named; write for example { gomaxprocs = {} }",
    [for u in local.unknown : "${u.at}: unknown key; the nearest is ${u.nearest}, of ${join(", ", u.keys)}"],
    [
      for name in keys(local.values) : "${name}: want an object of settings; write {} for the defaults"
      if var.functions[name] != null && !can(keys(var.functions[name]))
    ],
    [
      for d in local.typed : "${d.at}: is required"
      if d.kind == "null" && try(d.setting.required, false) && can(keys(d.parent))
    ],
    # The first fault of each value. A check that does not apply fails, and so yields "".
    [
      for d in local.typed : try(coalesce(
        try("${d.at}: this function does not take it: ${d.setting.refused}", ""),
        d.kind == replace(d.setting.type, "integer", "number") ? "" : "${d.at}: want ${d.setting.type}, got ${d.kind}",
        try(contains(d.setting.values, d.value) ? "" : "${d.at}: ${jsonencode(d.value)} is not one of ${join(", ", d.setting.values)}", ""),
        try(d.setting.type == "integer" && d.value != floor(d.value) ? "${d.at}: ${d.value} is not a whole number" : "", ""),
        try(d.value < d.setting.min ? "${d.at}: ${d.value} is below the minimum, ${d.setting.min}" : "", ""),
        try(d.value > d.setting.max ? "${d.at}: ${d.value} is above the maximum, ${d.setting.max}" : "", ""),
      ), "") if d.kind != "null"
    ],
    [
      for o in local.overrides : [
        can(o.value.namespaces[0]) ? "" : "${o.at}.namespaces: name at least one namespace",
        try(contains(o.modes, o.value.mode), false) ? "" : "${o.at}.mode: ${jsonencode(try(o.value.mode, ""))} is not one of ${join(", ", o.modes)}",
      ]
    ],
    [
      for e in local.expressions : [
        try(length(e.value.key) > 0, false) ? "" : "${e.at}.key: is required",
        try(contains(local.operators, e.value.operator), false) ? "" : "${e.at}.operator: ${jsonencode(try(e.value.operator, ""))} is not one of ${join(", ", local.operators)}",
        try(endswith(e.value.operator, "In") != can(e.value.values[0]), false) ? "${e.at}.values: In and NotIn need values, and the other operators take none" : "",
      ]
    ],
    [
      for name, routes in local.routes : "${name}.namespaceSelector: a namespace that does not exist has no labels to select; use exempt.namespaces"
      if anytrue(routes[*].noNamespaceSelector) &&
      try(length(local.values[name].namespaceSelector.matchLabels), 0) + try(length(local.values[name].namespaceSelector.matchExpressions), 0) > 0
    ],
    [
      for name, routes in local.routes : [
        for route in routes :
        "${name}.failurePolicy: route ${route.name} signs or writes, and under Fail the API server shows its secret URL to the user when a call fails; use Ignore, or bearer tokens"
        if route.type != "events" && route.privileged && route.failurePolicy == "Fail" && !var.bearer_tokens
      ]
    ],
  ]))
}
