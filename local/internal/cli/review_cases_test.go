package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestReviewGivesTheVerdictThatTheClusterWould(t *testing.T) {
	const (
		class      = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}, provisioner: ebs.csi.aws.com}\n---\n"
		namespace  = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {%s}}}\n---\n"
		volume     = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {%s accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, awsElasticBlockStore: {volumeID: v}}}\n---\n"
		flux       = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s}, spec: {path: %[1]s, sourceRef: {kind: GitRepository, name: r}, %s}}\n---\n"
		privileged = "{containers: [{name: c, image: i, securityContext: {privileged: true}}]}"
		one        = "resources: [a.yaml]"
		shared     = "would be shared"
	)
	disk, claim, web := fmt.Sprintf(class, "disk"), fmt.Sprintf(claimYAML, "ReadWriteOnce"), func(n int) string { return fmt.Sprintf(webYAML, n) + "---\n" }
	rival, unscaled := strings.ReplaceAll(web(1), "web", "rival"), strings.Replace(web(1), "  replicas: 1\n", "", 1)
	unclaimed := strings.Replace(web(3), "claimName: data", "claimName: other", 1)
	appliedAs := func(spec string) string {
		return strings.Replace(unclaimed, "{name: web}", `{name: web, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":`+spec+`}'}}`, 1)
	}
	baseline, pod := fmt.Sprintf(namespace, "pod-security.kubernetes.io/enforce: baseline"), "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: "+privileged+"}"
	probeOfHost := strings.Replace(pod, "securityContext: {privileged: true}", "livenessProbe: {tcpSocket: {host: h, port: 1}}", 1)
	open, fromVars := fmt.Sprintf(namespace, "pod-security.kubernetes.io/enforce: privileged"), fmt.Sprintf(flux, "a", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}")
	nfs := strings.Replace(fmt.Sprintf(volume, "claimRef: {namespace: default, name: data},"), "awsElasticBlockStore: {volumeID: v}", "nfs: {server: s, path: /}", 1)
	type files = map[string]string
	for name, c := range map[string]struct {
		files  files
		flags  string
		status int
		says   string
	}{
		"Flux's apps in two namespaces": {files{"ks.yaml": disk + fmt.Sprintf(flux, "a", "targetNamespace: a") + fmt.Sprintf(flux, "b", "targetNamespace: b"), "a/a.yaml": claim + web(1), "b/a.yaml": claim + rival}, "", 0, "0 with warnings\n"},
		"Flux's apps in one namespace":  {files{"ks.yaml": disk + fmt.Sprintf(flux, "a", "") + fmt.Sprintf(flux, "b", ""), "a/a.yaml": claim + web(1), "b/a.yaml": rival}, "", 1, "held by Deployment/web"},
		"apps from two folders":         {files{"x/ks.yaml": disk + fmt.Sprintf(flux, "a", ""), "y/ks.yaml": fmt.Sprintf(flux, "b", ""), "a/a.yaml": claim + web(1), "b/a.yaml": rival}, "", 1, "held by Deployment/web"},
		"an app and a plain file":       {files{"ks.yaml": disk + fmt.Sprintf(flux, "a", ""), "a/a.yaml": claim + web(1), "b.yaml": rival}, "", 1, "b.yaml:1: Deployment default/rival: denied"},
		"apps that each bring the namespace": {files{"ks.yaml": disk + fmt.Sprintf(flux, "a", "") + fmt.Sprintf(flux, "b", ""),
			"a/a.yaml": fmt.Sprintf(namespace, "a: b") + claim + web(1), "b/a.yaml": fmt.Sprintf(namespace, "") + rival}, "", 1, "held by Deployment/web"},
		"apps of two clusters": {files{"x/ks.yaml": disk + fmt.Sprintf(flux, "a", ""), "y/ks.yaml": strings.Replace(fmt.Sprintf(flux, "a", ""), "path: a", "path: b", 1),
			"a/a.yaml": claim + web(1), "b/a.yaml": claim + rival}, "", 0, "0 denied"},
		"a remote chart in a base": {files{"base/kustomization.yaml": one, "prod/kustomization.yaml": "resources: [../base]",
			"base/a.yaml": "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: a}, spec: {chart: {spec: {chart: x, sourceRef: {kind: HelmRepository, name: r}}}}}"}, "", 1, "prod/kustomization.yaml:1: .*not fully judged"},
		"a file that a Component does not name": {files{"c/kustomization.yaml": "kind: Component\n" + one, "c/a.yaml": pod, "c/b.yaml": disk + claim + web(2)}, "", 1, shared},
		"a file beside a remote base":           {files{"kustomization.yaml": "resources: ['https://example.com/a.yaml']\npatches: [{path: p.yaml}]", "p.yaml": pod, "b.yaml": disk + claim + web(2)}, "--fail-on denial", 1, shared},
		"a Rollout before its template":         {files{"a.yaml": disk + claim + "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: r}, spec: {replicas: 2, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}\n---\n" + web(0)}, "", 1, "Rollout default/r: denied"},
		"a template under another key":          {files{"a.yaml": baseline + "{apiVersion: acme.io/v1, kind: Set, metadata: {name: t}, spec: {workerTemplate: {spec: " + privileged + "}}}"}, "", 1, "its pods: denied"},
		"a kind that its group lacks":           {files{"a.yaml": "{apiVersion: v1, kind: PVC, metadata: {name: a}}"}, "", 2, `v1 has no kind "PVC"`},
		"a fault in a list's item":              {files{"a.yaml": "kind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata: {name: a}\n  spec:\n    containers: 1\n"}, "", 2, "a.yaml:7: "},
		"a malformed namespaceSelector":         {files{"a.yaml": pod, "c.yaml": "\nvolumeguard: {namespaceSelector: {matchLabels: {a b: c}}}"}, "--config c.yaml", 2, `c.yaml:2: volumeguard.namespaceSelector: .*"a b"`},
		"a number with no value":                {files{"ks.yaml": fmt.Sprintf(flux, "a", "postBuild: {substitute: {A: b}}"), "a/a.yaml": strings.Replace(web(1), "replicas: 1", "replicas: ${N}", 1)}, "", 1, `the value of \$\{N\} is not known`},
		"no value where none matters":           {files{"ks.yaml": fmt.Sprintf(flux, "a", "postBuild: {substitute: {A: b}}"), "a/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: '${N}'}}"}, "", 0, "0 with warnings\n"},
		"a remote base":                         {files{"kustomization.yaml": "resources: ['https://example.com/a.yaml']"}, "", 1, "^kustomization.yaml:1: Kustomization .: not fully judged\n.*pass --fetch"},
		"a custom kind's pods":                  {files{"a.yaml": baseline + "{apiVersion: acme.io/v1, kind: Train, metadata: {name: t}, spec: {a: {template: {spec: {containers: [{name: c, image: i}]}}}, b: {template: {spec: " + privileged + "}}}}"}, "", 1, "its pods: denied"},
		"an operator's patch for its pod":       {files{"a.yaml": baseline + "{apiVersion: acme.io/v1, kind: Db, metadata: {name: t}, spec: {podTemplate: {spec: " + strings.Replace(privileged, "image: i, ", "", 1) + "}}}"}, "", 0, "0 denied"},

		"a volume that names the claim":  {files{"a.yaml": fmt.Sprintf(volume, "claimRef: {namespace: default, name: data},") + claim + web(2)}, "", 1, "1 denied, 0 with"},
		"a free volume that suits it":    {files{"a.yaml": fmt.Sprintf(volume, "") + claim + web(2)}, "", 1, "1 denied, 0 with"},
		"another claim's volume":         {files{"a.yaml": fmt.Sprintf(volume, "claimRef: {namespace: other, name: data},") + claim + web(2)}, "", 1, "0 denied"},
		"replicas that an apply keeps":   {files{"a.yaml": unscaled, "s.yaml": disk + claim + unclaimed}, "--state s.yaml", 1, "denied as an update"},
		"replicas that others have set":  {files{"a.yaml": unscaled, "s.yaml": disk + claim + appliedAs(`{}`)}, "--state s.yaml", 1, "denied as an update"},
		"replicas that an apply drops":   {files{"a.yaml": unscaled, "s.yaml": disk + claim + appliedAs(`{"replicas":3}`)}, "--state s.yaml", 0, "0 denied"},
		"labels that an apply keeps":     {files{"a.yaml": fmt.Sprintf(namespace, "") + pod, "s.yaml": baseline}, "--state s.yaml", 1, "violates PodSecurity"},
		"audit mode":                     {files{"a.yaml": disk + claim + web(2), "c.yaml": "volumeguard: {mode: audit}"}, "--config c.yaml", 0, "warning: .*" + shared},
		"audit mode in an override":      {files{"a.yaml": disk + claim + web(2), "c.yaml": "volumeguard: {overrides: [{namespaces: [default], mode: audit}]}"}, "--config c.yaml", 0, "warning: .*" + shared},
		"input that is state too":        {files{"infra/a.yaml": disk + claim + web(2)}, "--state infra", 1, "default/web: denied\n"},
		"input that is state for others": {files{"infra/a.yaml": disk + claim + web(1), "w/kustomization.yaml": one, "w/a.yaml": rival}, "--state infra", 1, "held by Deployment/web"},
		"state that an overlay disputes": {files{"s.yaml": baseline, "d/kustomization.yaml": one, "d/a.yaml": fmt.Sprintf(namespace, "pod-security.kubernetes.io/enforce: privileged"),
			"w/kustomization.yaml": one, "w/a.yaml": pod}, "--state s.yaml", 1, "different labels in different places"},
		"state that says which overlay is right": {files{"s.yaml": baseline, "d/kustomization.yaml": one, "d/a.yaml": open, "p/kustomization.yaml": one, "p/a.yaml": baseline,
			"w/kustomization.yaml": one, "w/a.yaml": pod}, "--state s.yaml", 1, "violates PodSecurity"},
		"state that the input tightens":             {files{"s.yaml": open, "ns.yaml": baseline, "w/kustomization.yaml": one, "w/a.yaml": pod}, "--state s.yaml", 1, "violates PodSecurity"},
		"state that the input loosens":              {files{"s.yaml": baseline, "ns.yaml": open, "w/kustomization.yaml": one, "w/a.yaml": pod}, "--state s.yaml", 0, "0 with warnings\n"},
		"state that is deployed under another name": {files{"ks.yaml": disk + claim + fmt.Sprintf(flux, "a", "namePrefix: p-"), "a/a.yaml": web(1)}, "--state a", 0, "0 denied"},
		"state that disagrees with itself":          {files{"i/a/ns.yaml": baseline, "i/b/ns.yaml": open, "w/kustomization.yaml": one, "w/a.yaml": pod}, "--state i", 1, "different labels"},

		"each folder's own namespace": {files{"p/ns.yaml": baseline, "p/a.yaml": pod, "s/ns.yaml": open}, "", 1, "violates PodSecurity"},
		"an app near its cluster's namespace": {files{"d/x/ks.yaml": fmt.Sprintf(flux, "a", ""), "p/x/ks.yaml": fmt.Sprintf(flux, "b", ""), "p/y/ks.yaml": fmt.Sprintf(flux, "c", ""),
			"a/a.yaml": baseline, "b/a.yaml": open, "c/a.yaml": pod}, "", 0, "0 with warnings\n"},
		"a file that may go to either cluster": {files{"d/a.yaml": open, "p/a.yaml": baseline, "z/a.yaml": pod}, "", 1, "violates PodSecurity"},
		"its fault, once":                      {files{"d/a.yaml": open, "p/a.yaml": baseline, "z/a.yaml": "{apiVersion: v1, kind: PVC, metadata: {name: a}}"}, "", 2, "^3 objects: .*\nadmitfn: z/a.yaml:1: .*\n$"},
		"rivals beside an example":             {files{"x/ks.yaml": disk + fmt.Sprintf(flux, "a", ""), "y/ks.yaml": fmt.Sprintf(flux, "b", ""), "a/a.yaml": claim + web(1), "b/a.yaml": rival, "e/a.yaml": web(0)}, "", 1, "held by Deployment/web"},
		"apps that each label their copy": {files{"ks.yaml": disk + fmt.Sprintf(flux, "a", "commonMetadata: {labels: {a: a}}") + fmt.Sprintf(flux, "b", "commonMetadata: {labels: {a: b}}"),
			"a/a.yaml": claim + web(1), "b/a.yaml": claim + rival}, "", 1, "held by Deployment/web"},
		"another cluster's variables": {files{"p/ks.yaml": fromVars, "s/ks.yaml": fromVars + "{apiVersion: v1, kind: ConfigMap, metadata: {name: vars}, data: {COUNT: '1'}}",
			"a/a.yaml": disk + claim + strings.Replace(web(1), "replicas: 1", "replicas: ${COUNT}", 1)}, "", 1, `the value of \$\{COUNT\} is not known`},
		"another cluster's volume": {files{"d/kustomization.yaml": one, "d/a.yaml": nfs + claim, "p/kustomization.yaml": one, "p/a.yaml": disk + claim + web(2)}, "", 1, "1 denied"},
		"another cluster's default class": {files{"s.yaml": disk, "d/kustomization.yaml": one, "d/a.yaml": strings.Replace(fmt.Sprintf(class, "a"), "ebs.csi.aws.com", "other", 1),
			"p/kustomization.yaml": one, "p/a.yaml": claim + web(2)}, "--state s.yaml", 1, "1 denied"},
		"a deployer in a base": {files{"base/kustomization.yaml": one, "base/a.yaml": fmt.Sprintf(flux, "a", ""), "a/a.yaml": web(2), "b/a.yaml": web(0),
			"p/kustomization.yaml": "resources: [../base]\npatches: [{target: {name: a}, patch: '- {op: replace, path: /spec/path, value: b}'}]"}, "", 0, "0 denied"},

		"the annotation of a probe": {files{"a.yaml": disk + claim + strings.Replace(web(2), "{name: web}", "{name: web, annotations: {admitfn/probe: report}}", 1)}, "", 1, shared},
		"Pod Security of today":     {files{"a.yaml": baseline + probeOfHost}, "", 1, "violates PodSecurity"},

		"storage in the next folder":  {files{"class.yaml": disk, "s/kustomization.yaml": one, "s/a.yaml": claim, "w/kustomization.yaml": one, "w/a.yaml": web(2)}, "", 1, "1 denied, 0 with"},
		"a namespace beside it":       {files{"ns.yaml": baseline, "w/kustomization.yaml": one, "w/a.yaml": pod}, "", 1, "violates PodSecurity"},
		"claims that disagree":        {files{"a.yaml": disk + claim, "s/kustomization.yaml": one, "s/a.yaml": fmt.Sprintf(claimYAML, "ReadWriteMany"), "w/kustomization.yaml": one, "w/a.yaml": web(2)}, "", 1, "PersistentVolumeClaim/data was not given"},
		"default classes that do":     {files{"a.yaml": disk, "s/kustomization.yaml": one, "s/a.yaml": fmt.Sprintf(class, "other"), "w/kustomization.yaml": one, "w/a.yaml": claim + web(2)}, "", 1, "no default one was given"},
		"namespaces that do":          {files{"a.yaml": baseline, "s/kustomization.yaml": one, "s/a.yaml": fmt.Sprintf(namespace, ""), "w/kustomization.yaml": one, "w/a.yaml": pod}, "", 1, "different labels in different places"},
		"labels that no verdict uses": {files{"a.yaml": fmt.Sprintf(namespace, "a: b"), "s/kustomization.yaml": one, "s/a.yaml": fmt.Sprintf(namespace, ""), "w/kustomization.yaml": one, "w/a.yaml": pod}, "", 0, "0 with warnings\n"},
		"a base without its claim": {files{"base/kustomization.yaml": one, "base/a.yaml": web(2),
			"prod/kustomization.yaml": "namespace: prod\nresources: [../base, a.yaml]", "prod/a.yaml": fmt.Sprintf(claimYAML, "ReadWriteMany")}, "--fail-on missing-fact", 0, "0 denied"},

		"a file that is encrypted whole": {files{"a.yaml": pod, "b.yaml": "apiVersion: ENC[a]\nkind: ENC[b]\nsops: {}"}, "", 0, "left out 1 file that SOPS has encrypted whole: b.yaml"},
		"one that is encrypted in part":  {files{"a.yaml": "sops: {}\n" + strings.Replace(web(1), "replicas: 1", "replicas: ENC[a]", 1)}, "", 1, "SOPS has encrypted some"},
		"one in a kustomization":         {files{"kustomization.yaml": "resources: [a.yaml, b.yaml]", "a.yaml": pod, "b.yaml": "apiVersion: ENC[a]\nkind: ENC[b]\nmetadata: {name: c}"}, "", 0, "encrypted whole: b.yaml\n"},
		"a sidecar with no --config":     {files{"a.yaml": strings.Replace(pod, "{name: p}", "{name: p, annotations: {admitfn/sidecars: logs}}", 1)}, "", 1, "pass the --config that is deployed\n\n1 object: 0 changed, 0 denied"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolderOf(t, c.files)
			got := command(t, "", append([]string{"review", "."}, strings.Fields(c.flags)...)...)
			if got.status != c.status || !regexp.MustCompile(c.says).MatchString(got.stdout+got.stderr) {
				t.Errorf("got %+v, want %d and %q", got, c.status, c.says)
			}
		})
	}
}

func TestAnExportedWorkloadIsNoRivalOfWhatItOwns(t *testing.T) {
	const (
		spec  = "{containers: [{name: c, image: i}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}"
		owned = "{apiVersion: %s, kind: %s, metadata: {name: web-1, uid: %[2]s, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: %[3]s, controller: true}]}, spec: %[5]s}\n---\n"
	)
	export := fmt.Sprintf(owned, "v1", "Pod", "ReplicaSet", "web-1", spec) + strings.Replace(fmt.Sprintf(webYAML, 1), "{name: web}", "{name: web, uid: Deployment}", 1) + "---\n" +
		fmt.Sprintf(owned, "apps/v1", "ReplicaSet", "Deployment", "web", "{selector: {matchLabels: {app: web}}, template: {spec: "+spec+"}}") + fmt.Sprintf(claimYAML, "ReadWriteOncePod")
	if got := reviewOf(t, export, "--fail-on", "warning"); got.status != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestAnUpdateShowsNothingThatOnlyTheStoredObjectHas(t *testing.T) {
	const web = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, %s}, spec: {selector: {matchLabels: {a: b}},\n" +
		"  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i, resources: {limits: {cpu: 2}}, %s}]}}}}"
	inFolderOf(t, map[string]string{
		"a.yaml": fmt.Sprintf(web, "", ""),
		"s.yaml": fmt.Sprintf(web, "annotations: {kubectl.kubernetes.io/last-applied-configuration: '{}'}", "env: [{name: PASSWORD, value: hunter2}]"),
	})
	got := command(t, "", "review", "a.yaml", "--state", "s.yaml", "-o", "json")
	if !strings.Contains(got.stdout, "UPDATE") || !strings.Contains(got.stdout, "GOMAXPROCS") || strings.Contains(got.stdout, "hunter2") {
		t.Errorf("got %+v", got)
	}
}
