package volumeguard

import "testing"

func TestVerdicts(t *testing.T) {
	held, heldOnePod := with(disk, app("server")), with(rwop, app("server"))
	newClaim := create(pvc("data", "accessModes: [ReadWriteOnce], storageClassName: fast"))
	ebs := unbound("ebs.csi.aws.com")[1:]
	runRows(t, []row{
		{"no replicas take nothing", held, create(app("a", replicas(0))), allow, allow, ""},
		{"a suspended Job takes nothing", held, create(work(job, "a", spec("suspend: true"))), allow, allow, ""},
		{"a suspended CronJob takes nothing", held, create(work(cronJob, "a", spec("suspend: true"))), allow, allow, ""},
		{"a workload being deleted is let go", held, update(app("a", deleting), app("a", deleting, replicas(3))), allow, allow, ""},
		{"a Deployment's ReplicaSet is its parent's affair", held, create(work(replicaSet, "a", ownedBy("apps/v1", deployment, "b"))), allow, allow, ""},
		{"a CronJob's Job is its parent's affair", held, create(work(job, "a", ownedBy("batch/v1", cronJob, "b"), scheduled)), allow, allow, ""},
		{"but not one that a person makes from it", with(held, work(cronJob, "b", spec("suspend: true"))), create(work(job, "a", ownedBy("batch/v1", cronJob, "b"))), deny, deny, "held by Deployment/server"},

		{"a missing claim with one pod is allowed", nil, create(work(deployment, "a")), allow, allow, ""},
		{"a missing claim with two pods warns", nil, create(app("a", replicas(2))), warn, warn, "not created yet"},
		{"a missing claim with a rival warns", objects{app("server")}, create(app("a")), warn, warn, "Deployment/server"},
		{"a missing claim with a finite rival is allowed", objects{work(job, "j")}, create(app("a")), allow, allow, ""},

		{"an update of something else is silent", held, update(app("a"), app("a", spec("minReadySeconds: 5"))), allow, allow, ""},
		{"fewer replicas are never denied", held, update(app("a", replicas(3)), app("a", replicas(2))), warn, warn, "does not make it worse"},
		{"shrinking into a stalling rollout is never denied", rwop, update(work(deployment, "a", replicas(4)), work(deployment, "a")), warn, warn, "does not make it worse"},
		{"another claim may be added beside an old conflict", with(held, bound("logs", readWriteOnce, csi)...), update(app("a"), app("a", mounts("data", "logs"))), warn, warn, "does not make it worse"},
		{"from apart to free is no worse", disk, update(app("a", replicas(2), awayFrom("a")), app("a", replicas(2))), warn, warn, "does not make it worse"},
		{"the cure is silent", held, update(app("a"), app("a", near("server"))), allow, allow, ""},
		{"more replicas are worse", disk, update(app("a", replicas(2)), app("a", replicas(3))), deny, deny, "3 pods"},
		{"from free to apart is worse", disk, update(app("a", replicas(2)), app("a", replicas(2), awayFrom("a"))), deny, deny, "different nodes"},
		{"dropping the affinity is a new conflict", held, update(app("a", near("server")), app("a")), deny, deny, "Deployment/server"},
		{"moving to a held claim is a new conflict", held, update(app("a", mounts("other")), app("a")), deny, deny, "Deployment/server"},
		{"resuming a Job is a new conflict", held, update(work(job, "a", spec("suspend: true")), work(job, "a")), deny, deny, "Deployment/server"},
		{"leaving Recreate is a new conflict", rwop, update(app("a"), work(deployment, "a")), deny, deny, "maxUnavailable to 1"},

		{"a shared claim takes anything", with(rwx, app("server")), create(work(daemonSet, "a")), allow, allow, ""},

		{"readers share a read-many claim", with(rox, app("server", readOnly)), create(work(deployment, "a", replicas(3), readOnly)), allow, allow, ""},
		{"readers share a claim of both modes", with(rwoAndRO, app("server", readOnly)), create(app("a", replicas(3), readOnly)), allow, allow, ""},

		{"a writer on a read-only claim warns", rox, create(app("a")), warn, deny, "readOnly: true"},
		{"one writing entry makes a writer", rox, create(app("a", mounts("data, readOnly: true", "data"))), warn, deny, "for writing"},
		{"a lone writer on both modes is allowed", rwoAndRO, create(work(deployment, "a")), allow, allow, ""},
		{"two writers on both modes warn", rwoAndRO, create(app("a", replicas(2))), warn, deny, "a writer among them"},
		{"a writer that joins a reader warns", with(rwoAndRO, app("server", readOnly)), create(app("a")), warn, deny, "Deployment/server"},
		{"a reader that joins a writer warns", with(rwoAndRO, app("server")), create(app("a", readOnly)), warn, deny, "Deployment/server"},

		{"a single pod on a bound claim is allowed", disk, create(work(pod, "a")), allow, allow, ""},
		{"a single pod on an unbound claim is allowed", unbound("ebs.csi.aws.com"), create(work(pod, "a")), allow, allow, ""},
		{"a single pod on a one-pod claim is allowed", rwop, create(work(pod, "a")), allow, allow, ""},
		{"a claim in two volumes counts once, and warns", rwop, create(app("a", mounts("data", "data"))), warn, warn, "two volumes of one pod"},
		{"also the claim of its own template", disk, create(work(statefulSet, "a", claimTemplate, mounts("data", "v0-a-0"))), warn, warn, "two volumes of one pod"},
		{"whatever its access mode", rwx, create(work(pod, "a", mounts("data", "data"))), warn, warn, "two volumes of one pod"},

		{"replicas on one node share", disk, create(work(deployment, "a", replicas(3), onNode("n1"))), allow, allow, ""},
		{"workloads with required affinity share", held, create(app("a", near("server"))), allow, allow, ""},
		{"a pinned DaemonSet is one pod", disk, create(work(daemonSet, "a", onNode("n1"))), allow, allow, ""},

		{"workloads on different nodes are denied", with(disk, app("server", onNode("n1"))), create(app("a", onNode("n2"))), deny, deny, "different nodes"},
		{"replicas kept apart are denied", disk, create(app("a", replicas(2), awayFrom("a"))), deny, deny, "different nodes"},
		{"a DaemonSet is denied though it only reads", disk, create(work(daemonSet, "a", readOnly)), deny, deny, "pin the DaemonSet"},

		{"free replicas are denied", disk, create(app("a", replicas(2))), deny, deny, "Multi-Attach"},
		{"free readers are denied", with(disk, app("server", readOnly)), create(app("a", readOnly)), deny, deny, "admitfn/replaces: Deployment/server"},
		{"a parallel Job is denied", disk, create(work(job, "a", spec("parallelism: 2"))), deny, deny, "2 pods of Job/a"},
		{"a CronJob against a lasting holder is denied", held, create(work(cronJob, "a", forbid)), deny, deny, "spec.jobTemplate.spec.template.spec.volumes"},
		{"a lasting workload against a CronJob is denied", with(disk, work(cronJob, "c")), create(app("a")), deny, deny, "CronJob/c"},

		{"replicas on an unenforced claim warn", nfs, create(app("a", replicas(2))), warn, deny, "not known to refuse"},
		{"a rival on an unenforced claim warns", with(nfs, app("server")), create(work(job, "a")), warn, deny, "Deployment/server"},
		{"together on an unenforced claim is allowed", nfs, create(app("a", replicas(2), near("a"))), allow, allow, ""},

		{"a Job against a lasting holder is denied", held, create(work(job, "a")), deny, deny, "Deployment/server"},
		{"a one-off pod against a lasting holder is denied", held, create(work(pod, "a", pods("restartPolicy: Never"))), deny, deny, "spec.volumes"},
		{"a Job beside the holder is allowed", held, create(work(job, "a", near("server"))), allow, allow, ""},

		{"a finite holder warns", with(disk, work(job, "j")), create(app("a")), warn, warn, "Job/j"},
		{"a terminating holder warns", with(rwop, work(pod, "p", deleting)), create(app("a")), warn, warn, "Pod/p"},
		{"two Jobs warn", with(rwop, work(job, "j")), create(work(job, "a")), warn, warn, "one after the other"},
		{"two CronJobs warn", with(nfs, work(cronJob, "c")), create(work(cronJob, "a", forbid)), warn, warn, "CronJob/c"},
		{"a Job and a CronJob warn", with(disk, work(cronJob, "c")), create(work(job, "a")), warn, warn, "CronJob/c"},
		{"together on one node is silent", with(disk, work(job, "j", onNode("n1"))), create(app("a", onNode("n1"))), allow, allow, ""},
		{"together on a one-pod claim still warns", with(rwop, work(job, "j", onNode("n1"))), create(app("a", onNode("n1"))), warn, warn, "Job/j"},

		{"the default strategy warns", disk, create(work(deployment, "a")), warn, deny, "maxUnavailable to 1"},
		{"a percentage that rounds to 0 warns", disk, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxUnavailable: 99%}}"))), warn, deny, "maxUnavailable to 1"},
		{"a pinned Deployment rolls", disk, create(work(deployment, "a", onNode("n1"))), allow, allow, ""},
		{"an unenforced claim rolls", nfs, create(work(deployment, "a")), allow, allow, ""},

		{"Recreate is allowed", rwop, create(app("a")), allow, allow, ""},
		{"one unavailable is allowed", rwop, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxUnavailable: 1}}"))), allow, allow, ""},
		{"all unavailable is allowed", disk, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxUnavailable: 100%}}"))), allow, allow, ""},
		{"no surge makes one unavailable", rwop, create(work(deployment, "a", spec("strategy: {rollingUpdate: {maxSurge: 0}}"))), allow, allow, ""},
		{"a StatefulSet of one is allowed", rwop, create(work(statefulSet, "a")), allow, allow, ""},

		{"two pods are denied though together and read-only", rwop, create(app("a", replicas(2), onNode("n1"), readOnly)), deny, deny, "admits one pod"},
		{"a rival is denied though together", heldOnePod, create(app("a", near("server"))), deny, deny, "Deployment/server"},
		{"a Job against a lasting holder is denied", heldOnePod, create(work(job, "a")), deny, deny, "ReadWriteOncePod"},

		{"a rolling update of a one-pod claim is denied", rwop, create(work(deployment, "a", onNode("n1"))), deny, deny, "maxUnavailable to 1"},

		{"overlapping runs warn", disk, create(work(cronJob, "a")), warn, warn, "Forbid"},
		{"overlapping runs on a one-pod claim warn though together", rwop, create(work(cronJob, "a", onNode("n1"), spec("concurrencyPolicy: Allow"))), warn, warn, "Forbid"},
		{"overlapping runs on one node are allowed", disk, create(work(cronJob, "a", onNode("n1"))), allow, allow, ""},
		{"Forbid is allowed", disk, create(work(cronJob, "a", forbid)), allow, allow, ""},

		{"claim templates take any replica count", held, create(work(statefulSet, "a", replicas(50), claimTemplate)), allow, allow, ""},
		{"ephemeral volumes take any replica count", held, create(app("a", replicas(50), pods("volumes: [{name: data, ephemeral: {}}]"))), allow, allow, ""},

		{"scaling to two is denied", disk, write{object: app("a"), scale: "1 to 2"}, deny, deny, "2 pods"},
		{"scaling from 0 against a holder is denied", held, write{object: work(statefulSet, "a", replicas(0)), scale: "0 to 1"}, deny, deny, "Deployment/server"},
		{"scaling on an unenforced claim warns", nfs, write{object: work(replicationController, "a"), scale: "1 to 2"}, warn, deny, "2 pods"},
		{"scaling from 0 alone is allowed", disk, write{object: app("a", replicas(0)), scale: "0 to 1"}, allow, allow, ""},
		{"scaling down is allowed", held, write{object: app("a", replicas(3)), scale: "3 to 2"}, allow, allow, ""},
		{"scaling a Deployment's ReplicaSet is allowed", disk, write{object: work(replicaSet, "a", ownedBy("apps/v1", deployment, "b")), scale: "1 to 2"}, allow, allow, ""},
		{"scaling a workload that opted out is allowed", disk, write{object: app("a", optedOut), scale: "1 to 2"}, allow, allow, ""},

		{"an autoscaler that would break a rule warns", held, create(hpa("server", 5)), warn, warn, "at 5 replicas"},
		{"an autoscaler that is raised warns", held, update(hpa("server", 1), hpa("server", 2)), warn, warn, "at 2 replicas"},
		{"an autoscaler that stays as it was is silent", held, update(hpa("server", 5), hpa("server", 5)), allow, allow, ""},
		{"an autoscaler of pods on one node is silent", with(disk, app("server", near("server"))), create(hpa("server", 5)), allow, allow, ""},
		{"an autoscaler with no target is silent", disk, create(hpa("server", 5)), allow, allow, ""},
		{"a new claim that two workloads wait for is denied", with(ebs, app("a"), app("b")), newClaim, deny, deny, `spec.accessModes: claim "data" (ReadWriteOnce) is held by Deployment/b and would be shared with Deployment/a`},
		{"as is one that two replicas wait for", with(ebs, app("a", replicas(2))), newClaim, deny, deny, "2 pods"},
		{"a warning for one does not hide the denial for another", with(ebs, app("a"), work(job, "b")), newClaim, deny, deny, "shared with Job/b"},
		{"a new claim gets its user's warning", with(ebs, work(deployment, "a")), newClaim, warn, deny, "can stall"},
		{"and its user's exemption", with(ebs, app("a", replicas(2), operated)), newClaim, warn, deny, "2 pods"},
		{"a new claim whose user opted out is silent", with(ebs, app("a", replicas(2), optedOut)), newClaim, allow, allow, ""},
		{"a new claim is silent if one user follows the other", with(ebs, app("a"), app("b", near("a"))), newClaim, allow, allow, ""},
		{"but warns if the follower could start first", with(ebs, app("a", podLabels("tier: x")), app("b", podLabels("tier: x"), joins("tier: x"))), newClaim, warn, warn, "which pod starts first"},
		{"a new claim with one sound user is silent", with(ebs, app("a")), newClaim, allow, allow, ""},
		{"a new shared claim is silent", objects{app("a"), app("b")}, create(rwx[0]), allow, allow, ""},

		{"an operator's workload only warns", held, create(app("a", operated)), warn, deny, "Deployment/server"},
		{"an operator's workload against a Job only ever warns", with(disk, work(job, "j")), create(app("a", operated)), warn, warn, "Job/j"},
		{"another group's StatefulSet is an operator", held, create(work(job, "a", ownedBy("apps.kruise.io/v1beta1", statefulSet, "s"))), warn, deny, "Deployment/server"},
		{"an operator's pod is left alone", held, create(work(pod, "a", operated)), allow, allow, ""},

		// runRows sends every case as a dry run too.
		{"a dry run is denied alike", held, write{object: app("a"), dryRun: true}, deny, deny, "Deployment/server"},
		{"a dry run is allowed alike and writes nothing", disk, write{object: app("a"), dryRun: true}, allow, allow, ""},
	})
}

func TestClaimClass(t *testing.T) {
	two := create(app("a", replicas(2)))
	rwo := "accessModes: [ReadWriteOnce]"
	runRows(t, []row{
		{"a CSI volume with no CSIDriver attaches", disk[:2], two, deny, deny, ""},
		{"a CSIDriver attaches by default", with(disk[:2], driver("")), two, deny, deny, ""},
		{"a CSIDriver with no attach step is unenforced", with(disk[:2], driver("attachRequired: false")), two, warn, deny, ""},
		{"an in-tree disk attaches", bound("data", readWriteOnce, "awsElasticBlockStore: {volumeID: v}"), two, deny, deny, ""},
		{"a host path is unenforced", bound("data", readWriteOnce, "hostPath: {path: /d}"), two, warn, deny, ""},
		{"the volume's wider modes count", objects{disk[0], rwx[1]}, two, allow, allow, ""},
		{"the volume's narrower modes count", objects{rwx[0], disk[1]}, two, deny, deny, "(ReadWriteOnce)"},
		{"the claim's ReadWriteOncePod counts", objects{rwop[0], rwx[1]}, two, deny, deny, "(ReadWriteOncePod)"},
		{"a missing volume is unenforced", disk[:1], two, warn, deny, ""},
		{"a known provisioner attaches", unbound("pd.csi.storage.gke.io"), two, deny, deny, ""},
		{"an in-tree provisioner attaches", unbound("kubernetes.io/aws-ebs"), two, deny, deny, ""},
		{"Rook's provisioner attaches", unbound("rook-ceph.rbd.csi.ceph.com"), two, deny, deny, ""},
		{"any provisioner whose CSIDriver attaches does", with(unbound("disk.example.com"), driver("")), two, deny, deny, ""},
		{"an unknown provisioner is unenforced", unbound("rancher.io/local-path"), two, warn, deny, ""},
		{"a claim with no class is unenforced", objects{pvc("data", rwo)}, two, warn, deny, ""},
		{"the beta annotation names the class", objects{
			edited(pvc("data", rwo), "", meta("annotations: {volume.beta.kubernetes.io/storage-class: fast}")), unbound("ebs.csi.aws.com")[1],
		}, two, deny, deny, ""},
		{"a name that no claim can have is missing", disk, create(app("a", replicas(2), mounts("x/../data"))), warn, warn, "not created yet"},
	})
}
