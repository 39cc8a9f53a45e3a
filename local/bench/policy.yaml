# The rule of gomaxprocs, with its default settings, as a built-in policy.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: gomaxprocs}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {matchLabels: {by: policy}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - name: not-opted-out
      expression: object.metadata.?annotations[?'gomaxprocs-injector/inject'].orValue('') != 'disabled'
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{
            initContainers: object.spec.?initContainers.orValue([])
              .filter(c, c.?resources.?limits.?cpu.hasValue() && !c.?env.orValue([]).exists(e, e.name == 'GOMAXPROCS'))
              .map(c, Object.spec.initContainers{name: c.name, env: [Object.spec.initContainers.env{name: 'GOMAXPROCS',
                value: string([int(quantity(c.resources.limits.cpu).asApproximateFloat()), 1].max())}]}),
            containers: object.spec.containers
              .filter(c, c.?resources.?limits.?cpu.hasValue() && !c.?env.orValue([]).exists(e, e.name == 'GOMAXPROCS'))
              .map(c, Object.spec.containers{name: c.name, env: [Object.spec.containers.env{name: 'GOMAXPROCS',
                value: string([int(quantity(c.resources.limits.cpu).asApproximateFloat()), 1].max())}]})
          }}
