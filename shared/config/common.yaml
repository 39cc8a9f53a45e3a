# What every function's declaration inherits. Go embeds this file and Terraform reads it.
settings:
  mode: {type: string, values: [enforce, warn, audit], default: enforce}
  overrides: {type: list}
  exempt: {type: object}
  exempt.namespaces: {type: list}
  exempt.users: {type: list}
  exempt.groups: {type: list}
  failurePolicy: {type: string, values: [Ignore, Fail], default: Ignore}
  timeoutSeconds: {type: integer, min: 1, max: 30, default: 5}
  namespaceSelector: {type: object}
  namespaceSelector.matchLabels: {type: object}
  namespaceSelector.matchExpressions: {type: list}

# Left out in the registration itself, because an exemption inside a dead function does nothing.
excludedNamespaces: [kube-system, kube-node-lease, admitfn-system]
