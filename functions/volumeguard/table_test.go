package volumeguard

import "testing"

// Rows 23 and 24 need more than a state: they are in reserve_test.go and cluster_test.go.
func TestTruthTable(t *testing.T) {
	held, heldOnePod := with(disk, app("server")), with(rwop, app("server"))
	claimTemplate := spec("volumeClaimTemplates: [{metadata: {name: v0}}]")
	newClaim := create(pvc("data", "accessModes: [ReadWriteOnce], storageClassName: fast"))
	ebs := unbound("ebs.csi.aws.com")[1:]
	runRows(t, []row{
		{"1 no replicas take nothing", held, create(app("a", replicas(0))), allow, allow, ""},
		{"1 a suspended Job takes nothing", held, create(work(job, "a", spec("suspend: true"))), allow, allow, ""},
		{"1 a suspended CronJob takes nothing", held, create(work(cronJob, "a", spec("suspend: true"))), allow, allow, ""},
		{"1 a workload being deleted is let go", held, update(app("a", deleting), app("a", deleting, replicas(3))), allow, allow, ""},
		{"1 a Deployment's ReplicaSet is its parent's affair", held, create(work(replicaSet, "a", ownedBy("apps/v1", deployment, "b"))), allow, allow, ""},
		{"1 a CronJob's Job is its parent's affair", held, create(work(job, "a", ownedBy("batch/v1", cronJob, "b"))), allow, allow, ""},

		{"2 a missing claim with one pod is allowed", nil, create(work(deployment, "a")), allow, allow, ""},
		{"2 a missing claim with two pods warns", nil, create(app("a", replicas(2))), warn, warn, "not created yet"},
		{"2 a missing claim with a rival warns", objects{app("server")}, create(app("a")), warn, warn, "Deployment/server"},
		{"2 a missing claim with a finite rival is allowed", objects{work(job, "j")}, create(app("a")), allow, allow, ""},

		{"3 an update of something else is silent", held, update(app("a"), app("a", spec("paused: true"))), allow, allow, ""},
		{"3 fewer replicas are never denied", held, update(app("a", replicas(3)), app("a", replicas(2))), warn, warn, "does not make it worse"},
		{"3 shrinking into a stalling rollout is never denied", rwop, update(work(deployment, "a", replicas(4)), work(deployment, "a")), warn, warn, "does not make it worse"},
		{"3 another claim may be added beside an old conflict", with(held, bound("logs", readWriteOnce, csi)...), update(app("a"), app("a", mounts("data", "logs"))), warn, warn, "does not make it worse"},
		{"3 from apart to free is no worse", disk, update(app("a", replicas(2), awayFrom("a")), app("a", replicas(2))), warn, warn, "does not make it worse"},
		{"3 the cure is silent", held, update(app("a"), app("a", near("server"))), allow, allow, ""},
		{"3 more replicas are worse", disk, update(app("a", replicas(2)), app("a", replicas(3))), deny, deny, "3 pods"},
		{"3 from free to apart is worse", disk, update(app("a", replicas(2)), app("a", replicas(2), awayFrom("a"))), deny, deny, "different nodes"},
		{"3 dropping the affinity is a new conflict", held, update(app("a", near("server")), app("a")), deny, deny, "Deployment/server"},
		{"3 moving to a held claim is a new conflict", held, update(app("a", mounts("other")), app("a")), deny, deny, "Deployment/server"},
		{"3 resuming a Job is a new conflict", held, update(work(job, "a", spec("suspend: true")), work(job, "a")), deny, deny, "Deployment/server"},
		{"3 leaving Recreate is a new conflict", rwop, update(app("a"), work(deployment, "a")), deny, deny, "Recreate"},

		{"4 a shared claim takes anything", with(rwx, app("server")), create(work(daemonSet, "a")), allow, allow, ""},

		{"5 readers share a read-many claim", with(rox, app("server", readOnly)), create(work(deployment, "a", replicas(3), readOnly)), allow, allow, ""},
		{"5 readers share a claim of both modes", with(rwoAndRO, app("server", readOnly)), create(app("a", replicas(3), readOnly)), allow, allow, ""},

		{"6 a writer on a read-only claim warns", rox, create(app("a")), warn, deny, "readOnly: true"},
		{"6 one writing entry makes a writer", rox, create(app("a", mounts("data, readOnly: true", "data"))), warn, deny, "for writing"},
		{"6 a lone writer on both modes is allowed", rwoAndRO, create(work(deployment, "a")), allow, allow, ""},
		{"6 two writers on both modes warn", rwoAndRO, create(app("a", replicas(2))), warn, deny, "a writer among them"},
		{"6 a writer that joins a reader warns", with(rwoAndRO, app("server", readOnly)), create(app("a")), warn, deny, "Deployment/server"},
		{"6 a reader that joins a writer warns", with(rwoAndRO, app("server")), create(app("a", readOnly)), warn, deny, "Deployment/server"},

		{"7 a single pod on a bound claim is allowed", disk, create(work(pod, "a")), allow, allow, ""},
		{"7 a single pod on an unbound claim is allowed", unbound("ebs.csi.aws.com"), create(work(pod, "a")), allow, allow, ""},
		{"7 a single pod on a one-pod claim is allowed", rwop, create(work(pod, "a")), allow, allow, ""},
		{"7 a claim listed twice counts once", rwop, create(app("a", mounts("data", "data"))), allow, allow, ""},

		{"8 replicas on one node share", disk, create(work(deployment, "a", replicas(3), onNode("n1"))), allow, allow, ""},
		{"8 workloads with required affinity share", held, create(app("a", near("server"))), allow, allow, ""},
		{"8 a pinned DaemonSet is one pod", disk, create(work(daemonSet, "a", onNode("n1"))), allow, allow, ""},

		{"9 workloads on different nodes are denied", with(disk, app("server", onNode("n1"))), create(app("a", onNode("n2"))), deny, deny, "different nodes"},
		{"9 replicas kept apart are denied", disk, create(app("a", replicas(2), awayFrom("a"))), deny, deny, "different nodes"},
		{"9 a DaemonSet is denied though it only reads", disk, create(work(daemonSet, "a", readOnly)), deny, deny, "pin the DaemonSet"},

		{"10 free replicas are denied", disk, create(app("a", replicas(2))), deny, deny, "Multi-Attach"},
		{"10 free readers are denied", with(disk, app("server", readOnly)), create(app("a", readOnly)), deny, deny, "admitfn/replaces: Deployment/server"},
		{"10 a parallel Job is denied", disk, create(work(job, "a", spec("parallelism: 2"))), deny, deny, "2 pods of Job/a"},
		{"10 a CronJob against a lasting holder is denied", held, create(work(cronJob, "a", forbid)), deny, deny, "spec.jobTemplate.spec.template.spec.volumes"},
		{"10 a lasting workload against a CronJob is denied", with(disk, work(cronJob, "c")), create(app("a")), deny, deny, "CronJob/c"},

		{"11 replicas on a soft claim warn", nfs, create(app("a", replicas(2))), warn, deny, "not known to refuse"},
		{"11 a rival on a soft claim warns", with(nfs, app("server")), create(work(job, "a")), warn, deny, "Deployment/server"},
		{"11 together on a soft claim is allowed", nfs, create(app("a", replicas(2), near("a"))), allow, allow, ""},

		{"12 a Job against a lasting holder is denied", held, create(work(job, "a")), deny, deny, "Deployment/server"},
		{"12 a one-off pod against a lasting holder is denied", held, create(work(pod, "a", pods("restartPolicy: Never"))), deny, deny, "spec.volumes"},
		{"12 a Job beside the holder is allowed", held, create(work(job, "a", near("server"))), allow, allow, ""},

		{"13 a finite holder warns", with(disk, work(job, "j")), create(app("a")), warn, warn, "Job/j"},
		{"13 a terminating holder warns", with(rwop, work(pod, "p", deleting)), create(app("a")), warn, warn, "Pod/p"},
		{"13 two Jobs warn", with(rwop, work(job, "j")), create(work(job, "a")), warn, warn, "one after the other"},
		{"13 two CronJobs warn", with(nfs, work(cronJob, "c")), create(work(cronJob, "a", forbid)), warn, warn, "CronJob/c"},
		{"13 a Job and a CronJob warn", with(disk, work(cronJob, "c")), create(work(job, "a")), warn, warn, "CronJob/c"},
		{"13 together on one node is silent", with(disk, work(job, "j", onNode("n1"))), create(app("a", onNode("n1"))), allow, allow, ""},
		{"13 together on a one-pod claim still warns", with(rwop, work(job, "j", onNode("n1"))), create(app("a", onNode("n1"))), warn, warn, "Job/j"},

		{"14 the default strategy warns", disk, create(work(deployment, "a")), warn, deny, "Recreate"},
		{"14 a percentage that rounds to 0 warns", disk, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxUnavailable: 99%}}"))), warn, deny, "Recreate"},
		{"14 a pinned Deployment rolls", disk, create(work(deployment, "a", onNode("n1"))), allow, allow, ""},
		{"14 a soft claim rolls", nfs, create(work(deployment, "a")), allow, allow, ""},

		{"15 Recreate is allowed", rwop, create(app("a")), allow, allow, ""},
		{"15 one unavailable is allowed", rwop, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxUnavailable: 1}}"))), allow, allow, ""},
		{"15 all unavailable is allowed", disk, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxUnavailable: 100%}}"))), allow, allow, ""},
		{"15 no surge makes one unavailable", rwop, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxSurge: 0}}"))), allow, allow, ""},
		{"15 a StatefulSet of one is allowed", rwop, create(work(statefulSet, "a")), allow, allow, ""},

		{"16 two pods are denied though together and read-only", rwop, create(app("a", replicas(2), onNode("n1"), readOnly)), deny, deny, "admits one pod"},
		{"16 a rival is denied though together", heldOnePod, create(app("a", near("server"))), deny, deny, "Deployment/server"},
		{"16 a Job against a lasting holder is denied", heldOnePod, create(work(job, "a")), deny, deny, "ReadWriteOncePod"},

		{"17 a rolling update of a one-pod claim is denied", rwop, create(work(deployment, "a", onNode("n1"))), deny, deny, "Recreate"},

		{"18 overlapping runs warn", disk, create(work(cronJob, "a")), warn, warn, "Forbid"},
		{"18 overlapping runs on a one-pod claim warn though together", rwop, create(work(cronJob, "a", onNode("n1"), spec("concurrencyPolicy: Allow"))), warn, warn, "Forbid"},
		{"18 overlapping runs on one node are allowed", disk, create(work(cronJob, "a", onNode("n1"))), allow, allow, ""},
		{"18 Forbid is allowed", disk, create(work(cronJob, "a", forbid)), allow, allow, ""},

		{"19 claim templates take any replica count", held, create(work(statefulSet, "a", replicas(50), claimTemplate)), allow, allow, ""},
		{"19 ephemeral volumes take any replica count", held, create(app("a", replicas(50), pods("volumes: [{name: data, ephemeral: {}}]"))), allow, allow, ""},

		{"20 scaling to two is denied", disk, write{object: app("a"), scale: "1 to 2"}, deny, deny, "2 pods"},
		{"20 scaling from 0 against a holder is denied", held, write{object: work(statefulSet, "a", replicas(0)), scale: "0 to 1"}, deny, deny, "Deployment/server"},
		{"20 scaling on a soft claim warns", nfs, write{object: work(replicationController, "a"), scale: "1 to 2"}, warn, deny, "2 pods"},
		{"20 scaling from 0 alone is allowed", disk, write{object: app("a", replicas(0)), scale: "0 to 1"}, allow, allow, ""},
		{"20 scaling down is allowed", held, write{object: app("a", replicas(3)), scale: "3 to 2"}, allow, allow, ""},
		{"20 scaling a Deployment's ReplicaSet is allowed", disk, write{object: work(replicaSet, "a", ownedBy("apps/v1", deployment, "b")), scale: "1 to 2"}, allow, allow, ""},
		{"20 scaling a workload that opted out is allowed", disk, write{object: app("a", optedOut), scale: "1 to 2"}, allow, allow, ""},

		{"21 an autoscaler that would break a row warns", held, create(hpa("server", 5)), warn, warn, "at 5 replicas"},
		{"21 an autoscaler that is raised warns", held, update(hpa("server", 1), hpa("server", 2)), warn, warn, "at 2 replicas"},
		{"21 an autoscaler that stays as it was is silent", held, update(hpa("server", 5), hpa("server", 5)), allow, allow, ""},
		{"21 an autoscaler of pods on one node is silent", with(disk, app("server", near("server"))), create(hpa("server", 5)), allow, allow, ""},
		{"21 an autoscaler with no target is silent", disk, create(hpa("server", 5)), allow, allow, ""},
		{"21 a new claim that two workloads wait for warns", with(ebs, app("a"), app("b")), newClaim, warn, warn, "held by Deployment/b and would be shared with Deployment/a"},
		{"21 a new claim that two replicas wait for warns", with(ebs, app("a", replicas(2))), newClaim, warn, warn, "2 pods"},
		{"21 a new claim with one user is silent", with(ebs, work(deployment, "a")), newClaim, allow, allow, ""},
		{"21 a new shared claim is silent", objects{app("a"), app("b")}, create(rwx[0]), allow, allow, ""},

		{"22 an operator's workload only warns", held, create(app("a", operated)), warn, deny, "Deployment/server"},
		{"22 an operator's workload against a Job only ever warns", with(disk, work(job, "j")), create(app("a", operated)), warn, warn, "Job/j"},
		{"22 another group's StatefulSet is an operator", held, create(work(job, "a", ownedBy("apps.kruise.io/v1beta1", statefulSet, "s"))), warn, deny, "Deployment/server"},
		{"22 an operator's pod is left alone", held, create(work(pod, "a", operated)), allow, allow, ""},

		// runRows sends every case as a dry run too.
		{"25 a dry run is denied alike", held, write{object: app("a"), dryRun: true}, deny, deny, "Deployment/server"},
		{"25 a dry run is allowed alike and writes nothing", disk, write{object: app("a"), dryRun: true}, allow, allow, ""},
	})
}

func TestClaimClass(t *testing.T) {
	two := create(app("a", replicas(2)))
	rwo := "accessModes: [ReadWriteOnce]"
	runRows(t, []row{
		{"a CSI volume with no CSIDriver attaches", disk[:2], two, deny, deny, ""},
		{"a CSIDriver attaches by default", with(disk[:2], driver("")), two, deny, deny, ""},
		{"a CSIDriver with no attach step is soft", with(disk[:2], driver("attachRequired: false")), two, warn, deny, ""},
		{"an in-tree disk attaches", bound("data", readWriteOnce, "awsElasticBlockStore: {volumeID: v}"), two, deny, deny, ""},
		{"a host path is soft", bound("data", readWriteOnce, "hostPath: {path: /d}"), two, warn, deny, ""},
		{"the volume's wider modes count", objects{disk[0], rwx[1]}, two, allow, allow, ""},
		{"the volume's narrower modes count", objects{rwx[0], disk[1]}, two, deny, deny, "(ReadWriteOnce)"},
		{"the claim's ReadWriteOncePod counts", objects{rwop[0], rwx[1]}, two, deny, deny, "(ReadWriteOncePod)"},
		{"a missing volume is soft", disk[:1], two, warn, deny, ""},
		{"a known provisioner attaches", unbound("pd.csi.storage.gke.io"), two, deny, deny, ""},
		{"an in-tree provisioner attaches", unbound("kubernetes.io/aws-ebs"), two, deny, deny, ""},
		{"Rook's provisioner attaches", unbound("rook-ceph.rbd.csi.ceph.com"), two, deny, deny, ""},
		{"any provisioner whose CSIDriver attaches does", with(unbound("disk.example.com"), driver("")), two, deny, deny, ""},
		{"an unknown provisioner is soft", unbound("rancher.io/local-path"), two, warn, deny, ""},
		{"a claim with no class is soft", objects{pvc("data", rwo)}, two, warn, deny, ""},
		{"the beta annotation names the class", objects{
			edited(pvc("data", rwo), "", meta("annotations: {volume.beta.kubernetes.io/storage-class: fast}")), unbound("ebs.csi.aws.com")[1],
		}, two, deny, deny, ""},
		{"a name that no claim can have is missing", disk, create(app("a", replicas(2), mounts("x/../data"))), warn, warn, "not created yet"},
	})
}

func TestPlacement(t *testing.T) {
	held, onN1 := with(disk, app("server")), with(disk, app("server", onNode("n1")))
	nodes := func(values ...string) edit { return requires("nodeAffinity", hostTerms(hostnameLabel, values...)) }
	local := func(key string, values ...string) objects {
		return with(bound("data", readWriteOnce, csi+", nodeAffinity: {required: "+hostTerms(key, values...)+"}"), app("server"))
	}
	term := func(fields string) edit { return requires("podAffinity", "[{"+fields+"}]") }
	expression := func(e string) edit {
		return term("topologyKey: kubernetes.io/hostname, labelSelector: {matchExpressions: [{key: app, " + e + "}]}")
	}
	var rows []row
	for _, c := range []struct {
		name     string
		state    objects
		edits    []edit
		together bool
	}{
		{"the same nodeName", onN1, []edit{onNode("n1")}, true},
		{"the same nodeSelector", onN1, []edit{pods("nodeSelector: {kubernetes.io/hostname: n1}")}, true},
		{"one host in every term", onN1, []edit{nodes("n1", "n1")}, true},
		{"one host by field", onN1, []edit{requires("nodeAffinity", "{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}")}, true},
		{"two hosts in one term", onN1, []edit{nodes("n1, n2")}, false},
		{"two hosts in two terms", onN1, []edit{nodes("n2", "n1")}, false},
		{"only one side pinned", held, []edit{onNode("n1")}, false},
		{"a volume on one host", local(hostnameLabel, "n1"), []edit{replicas(2)}, true},
		{"a volume on one host by its driver's key", local("topology.topolvm.io/node", "n1"), nil, true},
		{"a volume in one zone", local("topology.kubernetes.io/zone", "z"), nil, false},
		{"a volume on one host and pods kept apart", local(hostnameLabel, "n1"), []edit{awayFrom("server")}, false},
		{"the holder's affinity to the newcomer", with(disk, app("server", near("a"))), nil, true},
		{"replicas that each join the holder", held, []edit{replicas(3), near("server")}, true},
		{"replicas that the holder joins", with(disk, app("server", near("a"))), []edit{replicas(3)}, false},
		{"two helpers of one server", with(held, app("helper", near("server"))), []edit{near("server")}, true},
		{"a helper of a helper", with(held, app("helper", near("server"))), []edit{near("helper")}, true},
		{"beside one holder but not the other", with(held, app("other")), []edit{near("server")}, false},
		{"affinity to itself and a rival", held, []edit{near("a")}, false},
		{"affinity to a stranger", held, []edit{near("cache")}, false},
		{"affinity by zone", held, []edit{term("topologyKey: topology.kubernetes.io/zone, labelSelector: {}")}, false},
		{"affinity with no selector", held, []edit{term("topologyKey: kubernetes.io/hostname")}, false},
		{"affinity by In", held, []edit{expression("operator: In, values: [x, server]")}, true},
		{"affinity by NotIn", held, []edit{expression("operator: NotIn, values: [server]")}, false},
		{"affinity by Exists", held, []edit{expression("operator: Exists")}, true},
		{"affinity by DoesNotExist", held, []edit{expression("operator: DoesNotExist")}, false},
		{"affinity narrowed by matchLabelKeys", held, []edit{near("server", "matchLabelKeys: [app]")}, false},
		{"affinity narrowed by mismatchLabelKeys", held, []edit{near("server", "mismatchLabelKeys: [app]")}, true},
		{"affinity into this namespace", held, []edit{near("server", "namespaces: [default]")}, true},
		{"affinity into another namespace", held, []edit{near("server", "namespaces: [other]")}, false},
		{"affinity into every namespace", held, []edit{near("server", "namespaceSelector: {}")}, true},
		{"affinity into another namespace by label", held, []edit{near("server", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}")}, false},
		{"affinity into namespaces that may include this one", held, []edit{near("server", "namespaceSelector: {matchLabels: {team: a}}")}, true},
		{"anti-affinity into namespaces that may not", onN1, []edit{onNode("n1"), awayFrom("server", "namespaceSelector: {matchLabels: {team: a}}")}, true},
		{"affinity against different pins", onN1, []edit{onNode("n2"), near("server")}, false},
	} {
		want := map[bool]outcome{true: allow, false: deny}[c.together]
		rows = append(rows, row{c.name, c.state, create(app("a", c.edits...)), want, want, ""})
	}
	runRows(t, rows)
}
