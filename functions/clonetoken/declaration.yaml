# Go embeds this file and Terraform reads it.
settings:
  mode: {type: string, values: [enforce], default: enforce}
  overrides: {type: list, refused: a clone that is not enforced would get no token}
  exempt: {type: object, refused: an exempt clone would get no token}
  lifetime: {type: string, default: 5m}

needs: [cluster, key]

rbac:
  - rules:
      - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
      - {apiGroups: [""], resources: [namespaces], verbs: [get]}
      - {apiGroups: [cdi.kubevirt.io], resources: [datasources], verbs: [get]}

# The conditions test types first, since CEL raises an error for a field of a list.
routes:
  - name: mint
    type: mutating
    privileged: {}
    sideEffects: None
    # A second round would write our token over CDI's, and hide from verify that the two keys differ.
    reinvocationPolicy: Never
    rules:
      - {apiGroups: [cdi.kubevirt.io], apiVersions: [v1alpha1, v1beta1], operations: [CREATE, UPDATE], resources: [datavolumes], scope: Namespaced}
    matchConditions:
      - name: a-clone-or-marked-as-one
        expression: >-
          (type(object.?spec.orValue(null)) == map && (has(object.spec.sourceRef) ||
          (type(object.spec.?source.orValue(null)) == map && (has(object.spec.source.pvc) || has(object.spec.source.snapshot))))) ||
          ['cdi.kubevirt.io/storage.clone.token', 'cdi.kubevirt.io/storage.extended.clone.token', 'admitfn/remint'].exists(key,
          object.?metadata.?annotations[?key].hasValue())
      - name: new-source-or-remint
        expression: >-
          request.operation == 'CREATE' || [object, oldObject].exists(o, type(o.?spec.orValue(null)) != map) ||
          object.spec.?source != oldObject.spec.?source || object.spec.?sourceRef != oldObject.spec.?sourceRef ||
          (object.?metadata.?annotations[?'admitfn/remint'].hasValue() && !oldObject.?metadata.?annotations[?'admitfn/remint'].hasValue())
      - name: not-being-deleted
        expression: object.?metadata.?deletionTimestamp.orValue(null) == null
    probe:
      apiVersion: cdi.kubevirt.io/v1beta1
      kind: DataVolume
      spec:
        source: {pvc: {namespace: default, name: admitfn-probe}}
        storage: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}

  # An outage refuses whatever passes these conditions, so they pass only what may be due a token.
  - name: verify
    type: validating
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [cdi.kubevirt.io], apiVersions: [v1alpha1, v1beta1], operations: [CREATE, UPDATE], resources: [datavolumes], scope: Namespaced}
    matchConditions:
      - name: a-clone
        expression: >-
          type(object.?spec.orValue(null)) == map && (type(object.spec.?source.orValue(null)) == map
          ? object.spec.source.?pvc.orValue(null) != null || object.spec.source.?snapshot.orValue(null) != null
          : type(object.spec.?sourceRef.orValue(null)) == map && object.spec.sourceRef.?kind.orValue('') == 'DataSource')
      - name: new-source
        expression: >-
          request.operation == 'CREATE' || [object, oldObject].exists(o, type(o.?spec.orValue(null)) != map) ||
          object.spec.?source != oldObject.spec.?source || object.spec.?sourceRef != oldObject.spec.?sourceRef
      - name: not-being-deleted
        expression: object.?metadata.?deletionTimestamp.orValue(null) == null
      - name: needs-a-token-or-is-a-probe
        expression: >-
          request.?dryRun.orValue(false)
          ? object.?metadata.?annotations[?'admitfn/probe'].hasValue()
          : !['cdi.kubevirt.io/storage.prePopulated', 'cdi.kubevirt.io/storage.checkStaticVolume'].exists(key,
          object.?metadata.?annotations[?key].hasValue())
    probe:
      apiVersion: cdi.kubevirt.io/v1beta1
      kind: DataVolume
      spec:
        source: {pvc: {namespace: default, name: admitfn-probe}}
        storage: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
