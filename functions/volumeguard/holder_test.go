package volumeguard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/functions/volumeguard/internal/workload"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

func TestWhoHolds(t *testing.T) {
	a := create(app("a"))
	family := objects{work(replicaSet, "web-1", ownedBy("apps/v1", deployment, "web")), work(pod, "web-1-x", ownedBy("apps/v1", replicaSet, "web-1"))}
	set := func(edits ...edit) objects {
		state := append(bound("v0-db-2", readWriteOnce, csi), disk...)
		return with(state, work(statefulSet, "db", append(edits, claimTemplate)...))
	}
	third := create(app("a", mounts("v0-db-2")))
	rows := []row{
		{"children are named by their top-level workload", with(with(disk, family...), app("web")), a, deny, deny, "held by Deployment/web and"},
		{"a workload does not conflict with its children", with(disk, family...), update(app("web", replicas(0)), app("web")), allow, allow, ""},
		{"nor with the pods of an earlier one of its name", with(disk, family...), create(app("web")), allow, allow, ""},
		{"the same name of another kind is a rival", with(disk, work(statefulSet, "a")), a, deny, deny, "StatefulSet/a"},
		{"a workload being deleted holds nothing", with(disk, app("web", deleting)), a, allow, allow, ""},
		{"but its remaining pods do, for a while", with(with(disk, family...), app("web", deleting)), a, warn, warn, "held by Deployment/web and"},
		{"as do those of one scaled to 0", with(with(disk, family...), app("web", replicas(0))), a, warn, warn, "Deployment/web"},
		{"and those of one that moved to another claim", with(with(disk, family...), app("web", mounts("other"))), a, warn, warn, "Deployment/web"},
		{"and those of one that is gone", with(disk, family[1]), a, warn, warn, "ReplicaSet/web-1"},
		{"a CronJob's run is the CronJob's", with(disk, work(job, "c-1", ownedBy("batch/v1", cronJob, "c"), scheduled)), create(work(cronJob, "c", forbid)), allow, allow, ""},
		{"a pod that has succeeded holds nothing", with(disk, work(pod, "p", status("phase: Succeeded"))), a, allow, allow, ""},
		{"a pod that has failed holds nothing", with(disk, work(pod, "p", status("phase: Failed"))), a, allow, allow, ""},
		{"a finished Job holds nothing", with(disk, work(job, "j", status("conditions: [{type: Complete, status: 'True'}]"))), a, allow, allow, ""},
		{"a Job that is not finished does", with(disk, work(job, "j", status("conditions: [{type: Failed, status: 'False'}]"))), a, warn, warn, "Job/j"},
		{"completions bound a Job's pods", disk, create(work(job, "a", spec("parallelism: 5, completions: 1"))), allow, allow, ""},
		{"a virtual machine's pod is a finite holder", with(disk, work(pod, "vm", operated, pods("restartPolicy: Never"))), a, warn, warn, "Pod/vm"},
		{"as is CDI's", with(disk, work(pod, "importer", operated, pods("restartPolicy: OnFailure"))), a, warn, warn, "Pod/importer"},
		{"an operator's pod that restarts always is a lasting one", with(disk, work(pod, "db-1", operated, pods("restartPolicy: Always"))), a, deny, deny, "held by Pod/db-1"},
		{"also with a StatefulSet's labels", with(disk, work(pod, "db-1", operated, labels("controller-revision-hash: abc, statefulset.kubernetes.io/pod-name: db-1"))), a, deny, deny, "held by Pod/db-1"},
		{"as is a pod that its StatefulSet has orphaned", with(disk, work(statefulSet, "other", mounts(), status("updateRevision: other-1")),
			work(pod, "db-0", labels("controller-revision-hash: db-1"))), a, deny, deny, "held by Pod/db-0"},
		{"an operator's Deployment is a lasting holder", with(disk, app("db", operated)), a, deny, deny, "Deployment/db"},
		{"a workload that opted out still holds", with(disk, app("db", optedOut)), a, deny, deny, "Deployment/db"},
		{"an owner that is no controller makes no child", with(disk, app("web")),
			create(work(job, "j", meta("ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web}]"))), deny, deny, ""},
		{"owners in a ring end", with(disk, work(job, "x", ownedBy("batch/v1", job, "z"), mounts("other")), work(job, "z", ownedBy("batch/v1", job, "x"), mounts("other")),
			work(pod, "p", ownedBy("batch/v1", job, "x"))), a, warn, warn, ""},

		{"a StatefulSet holds the claims of its templates", set(replicas(3)), third, deny, deny, "StatefulSet/db"},
		{"but not those past its replicas", set(replicas(2)), third, allow, allow, ""},
		{"its ordinals may start later", set(spec("ordinals: {start: 2}")), third, deny, deny, "StatefulSet/db"},
		{"and then leave the earlier ones", set(replicas(3), spec("ordinals: {start: 3}")), third, allow, allow, ""},
		{"a claim that a template hides is free", set(), a, allow, allow, ""},
		{"the pod of an ordinal that is scaled away holds for a while", with(set(replicas(2), status("replicas: 3, updateRevision: abc")), podOf(statefulSet, "db", "db-2", "n1", mounts("v0-db-2"))), third, warn, warn, "StatefulSet/db"},
		{"a controller's pod holds the claim of its ephemeral volume", with(disk[2:], pv("tmp", "accessModes: [ReadWriteOnce], "+csi), work(statefulSet, "db", ephemeral, status("updateRevision: abc")),
			edited(pvc("db-0-tmp", "accessModes: [ReadWriteOnce], volumeName: tmp"), "", ownedBy("v1", pod, "db-0")), podOf(statefulSet, "db", "db-0", "n1", ephemeral)),
			create(app("a", mounts("db-0-tmp"))), deny, deny, "StatefulSet/db"},
		{"a pod holds the claim of its ephemeral volume", with(bound("p-tmp", readWriteOnce, csi), work(pod, "p", ephemeral)),
			create(app("a", mounts("p-tmp"))), deny, deny, "Pod/p"},
	}
	for kind, stop := range map[string]edit{deployment: replicas(0), statefulSet: replicas(0), daemonSet: deleting, job: spec("suspend: true, selector: {matchLabels: {app: h}}")} {
		rows = append(rows, row{"the labelled pods of a stopped " + kind + " hold", with(disk, work(kind, "h", stop), podOf(kind, "h", "h-0", "n1")), a, warn, warn, kind + "/h"})
	}
	for _, k := range workload.Kinds {
		if k.Name != job {
			rows = append(rows, row{"a " + k.Name + " holds", with(disk, work(k.Name, "h")), a, deny, deny, k.Name + "/h"})
		}
	}
	runRows(t, rows)
}

func TestOrderHidesNoConflictOverATemplatesClaim(t *testing.T) {
	db := func(edits ...edit) jsontext.Value { return work(statefulSet, "db", append(edits, claimTemplate)...) }
	held := func(claim string, edits ...edit) objects {
		return with(bound(claim, readWriteOnce, csi), app("a", append(edits, mounts(claim))...))
	}
	ebs := unbound("ebs.csi.aws.com")[1:]
	runRows(t, []row{
		{"a StatefulSet that comes second is denied", held("v0-db-0"), create(db()), deny, deny, `spec.volumeClaimTemplates: claim "v0-db-0" (ReadWriteOnce) is held by Deployment/a`},
		{"at any ordinal", held("v0-db-900"), create(db(replicas(1000))), deny, deny, "Deployment/a"},
		{"but not for one that it does not reach", held("v0-db-3"), create(db(replicas(3))), allow, allow, ""},
		{"until it is scaled", held("v0-db-3"), write{object: db(replicas(3)), scale: "3 to 4"}, deny, deny, "Deployment/a"},
		{"or its ordinals move", held("v0-db-3"), update(db(), db(spec("ordinals: {start: 3}"))), deny, deny, "Deployment/a"},
		{"an old conflict does not stop it from growing", held("v0-db-0"), write{object: db(), scale: "1 to 2"}, warn, warn, "does not make it worse"},
		{"a claim that is not there yet is judged by the template", with(ebs, app("a", mounts("v0-db-0"))), create(db()), deny, deny, "Deployment/a"},
		{"also when the StatefulSet comes first", with(ebs, db()), create(app("a", mounts("v0-db-0"))), deny, deny, `claim "v0-db-0" (ReadWriteOnce) is held by StatefulSet/db`},
		{"or a pod with an ephemeral volume", with(ebs, work(pod, "p", pods("volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOncePod]}}}}]"))),
			create(app("a", mounts("p-tmp"))), deny, deny, "Pod/p"},
		{"and a template may make a shared claim", objects{work(statefulSet, "db", spec("volumeClaimTemplates: [{metadata: {name: v0}, spec: {accessModes: [ReadWriteMany]}}]"))},
			create(app("a", mounts("v0-db-0"))), allow, allow, ""},
		{"a shared claim is no conflict", with(bound("v0-db-0", readWriteMany, csi), app("a", mounts("v0-db-0"))), create(db()), allow, allow, ""},
		{"a holder may be waiting to join its pod", held("v0-db-0", joins("statefulset.kubernetes.io/pod-name: db-0")), create(db(replicas(3))), allow, allow, ""},
		{"but not any of its pods", held("v0-db-0", near("db")), create(db(replicas(3))), deny, deny, "Deployment/a"},
		{"its own pods are no rivals", with(bound("v0-db-0", readWriteOnce, csi), podOf(statefulSet, "db", "db-0", "n1", mounts("v0-db-0"))), create(db()), allow, allow, ""},
		{"two sets may make the same claim", with(ebs, work(statefulSet, "b", spec("volumeClaimTemplates: [{metadata: {name: v0-a}}]"))),
			create(work(statefulSet, "a-b", claimTemplate)), deny, deny, "StatefulSet/b"},
		{"a pod's ephemeral volume counts alike", held("p-tmp"), create(work(pod, "p", ephemeral)), deny, deny, "Deployment/a"},
	})
}

func TestOnlyASurveySeesAnOrphanWithADeploymentsLabel(t *testing.T) {
	f, rival := newFake(t, with(disk, work(pod, "p", labels("pod-template-hash: abc")))), create(app("a"))
	survey, _ := Survey(nil)
	if got := admissiontest.Apply(t, must(serve(t, survey, f, "").Review(t.Context(), "validate", rival.body(t))), nil); !strings.Contains(got.Message, "held by Pod/p") {
		t.Errorf("a survey gave %v", got)
	}
	f.expect(rival, allow)
}

func TestAdoption(t *testing.T) {
	web := meta("labels: {app: web}")
	orphanPod, orphanSet := work(pod, "web-1-x", web), work(replicaSet, "web-1", web, podLabels("app: web"), spec("selector: {matchLabels: {app: web}}"))
	restoredPod := edited(orphanPod, pod, labels("pod-template-hash: abc"))
	byExpression := spec("selector: {matchLabels: null, matchExpressions: [{key: app, operator: In, values: [web]}]}")
	runRows(t, []row{
		{"a ReplicaSet adopts a pod", with(rwop, orphanPod), create(orphanSet), allow, allow, ""},
		{"a Deployment adopts both", with(rwop, orphanPod, orphanSet), create(app("web")), allow, allow, ""},
		{"a ReplicationController adopts a pod", with(rwop, orphanPod), create(work(replicationController, "web")), allow, allow, ""},
		{"by its template's labels if it has no selector", with(rwop, orphanPod), create(work(replicationController, "web", spec("selector: null"))), allow, allow, ""},
		{"a Job adopts by a selector of its own", with(rwop, work(job, "web", spec("manualSelector: true, selector: {matchLabels: {app: web}}"))), create(orphanPod), allow, allow, ""},
		{"a CronJob adopts nothing", with(rwop, work(cronJob, "web")), create(orphanPod), deny, deny, "CronJob/web"},
		{"a DaemonSet adopts a pod", with(rwop, work(daemonSet, "web", pinned("n1"))), create(orphanPod), allow, allow, ""},
		{"a StatefulSet adopts a pod with its name and an ordinal", with(rwop, work(statefulSet, "web")), create(work(pod, "web-0", web)), allow, allow, ""},
		{"whichever comes first", with(rwop, work(pod, "web-0", web)), create(work(statefulSet, "web")), allow, allow, ""},
		{"but no pod of another name", with(rwop, work(statefulSet, "web")), create(orphanPod), deny, deny, "StatefulSet/web"},
		{"whichever comes first again", with(rwop, work(pod, "other-0", web)), create(work(statefulSet, "web")), deny, deny, "Pod/other-0"},
		{"a Deployment adopts no pod without a hash", with(rwop, app("web")), create(orphanPod), deny, deny, "Deployment/web"},
		{"nor one that was there first", with(rwop, orphanPod), create(app("web")), deny, deny, "Pod/web-1-x"},
		{"a restored pod is a Deployment's child before its ReplicaSet exists", with(rwop, app("web")), create(restoredPod), allow, allow, ""},
		{"and before the Deployment does", with(rwop, restoredPod), create(app("web")), allow, allow, ""},
		{"a hash alone makes no child", with(rwop, app("a")), create(restoredPod), deny, deny, "Deployment/a"},
		{"a pod being deleted is not adopted", with(rwop, work(pod, "p", web, deleting)), create(orphanSet), warn, warn, "Pod/p"},
		{"a helper that has joined an orphan is beside its adopter", with(disk, orphanPod, app("helper", near("web"))), create(orphanSet), allow, allow, ""},
		{"so is a pod that has joined a restored pod", with(disk, restoredPod, work(pod, "helper", near("web"), onNode("n1"))), create(app("web")), allow, allow, ""},
		{"or the pod of a StatefulSet that is created again", with(bound("v0-db-0", readWriteOnce, csi), work(pod, "helper", mounts("v0-db-0"), near("db"), onNode("n1")),
			work(pod, "db-0", labels("app: db, controller-revision-hash: abc"), mounts("v0-db-0"), onNode("n1"))), create(work(statefulSet, "db", claimTemplate)), allow, allow, ""},
		{"an adopted pod stays on its node, away from the other replicas", with(disk, work(pod, "p", web, onNode("n2"), running)),
			create(work(replicationController, "web", replicas(2), pinned("n1"))), deny, deny, "Pod/p"},
		{"and from a workload with its adopter's pin", with(disk, work(pod, "p", web, onNode("n2"), running), work(replicationController, "web", pinned("n1"))),
			create(app("a", pinned("n1"))), deny, deny, "delete Pod/p first"},
		{"restored replicas may join a restored pod", with(disk, restoredPod), create(app("a", replicas(2), near("web"))), allow, allow, ""},
		{"a ReplicaSet that comes second is a child", with(rwop, app("web", byExpression)), create(orphanSet), allow, allow, ""},
		{"a rival is told of the adopter alone", with(rwop, orphanPod, orphanSet, app("web")), create(app("a")), deny, deny, "held by Deployment/web and"},
		{"other labels are not adopted", with(rwop, orphanPod), create(app("a")), deny, deny, "Pod/web-1-x"},
		{"only a Deployment adopts a ReplicaSet", with(rwop, orphanSet), create(work(statefulSet, "web")), deny, deny, "ReplicaSet/web-1"},
		{"an operator's pod is not adopted", with(rwop, work(pod, "p", web, operated)), create(orphanSet), deny, deny, "Pod/p"},
		{"an empty selector adopts nothing", with(rwop, orphanPod), create(work(tapp, "a", spec("selector: {matchLabels: null}"))), deny, deny, "Pod/web-1-x"},
		{"a workload being deleted adopts nothing", with(rwop, app("web", deleting), app("b")), create(orphanPod), deny, deny, "Deployment/b"},
	})
}

func TestAnnotations(t *testing.T) {
	held, web := with(rwop, app("old")), podLabels("tier: web")
	helped := with(disk, work(cronJob, "backup", joins("tier: web")))
	runRows(t, []row{
		{"a rename only warns", held, create(app("new", replaces("Deployment/old"))), warn, warn, "remove the old workload"},
		{"its rollback only warns", with(rwop, app("new", replaces("Deployment/old"))), create(app("old")), warn, warn, "Deployment/new"},
		{"a helper that selects both follows the rename", with(helped, app("old", web)), create(app("new", web, replaces("Deployment/old"))), warn, warn, "remove the old workload"},
		{"and its rollback", with(helped, app("new", web, replaces("Deployment/old"))), create(app("old", web)), warn, warn, "remove the old workload"},
		{"but not if it selects a third workload too", with(helped, app("old", web, near("cache")), app("cache", web, mounts())),
			create(app("new", web, replaces("Deployment/old"))), deny, deny, "CronJob/backup"},
		{"a new one that joins the old one is silent", with(disk, app("old")), create(app("new", replicas(2), near("old"), replaces("Deployment/old"))), allow, allow, ""},
		{"a helper that selects only the old one does not", with(helped, app("old", web)), create(app("new", replaces("Deployment/old"))), deny, deny, "CronJob/backup"},
		{"several may be named, in any case", held, create(app("new", replaces("Job/x, deployment/old"))), warn, warn, "remove the old workload"},
		{"a rename excuses no third holder", with(held, app("third")), create(app("new", replaces("Deployment/old"))), deny, deny, "Deployment/third"},
		{"a rename excuses no replicas", held, create(app("new", replicas(2), replaces("Deployment/old"))), deny, deny, "2 pods"},
		{"a name with no kind is pointed out", held, create(app("new", replaces("old"))), deny, deny, "write Kind/name"},
		{"skip opts out", held, create(app("new", optedOut)), allow, allow, ""},
		{"another value is pointed out", held, create(app("new", meta("annotations: {admitfn/volumeguard: 'off'}"))), deny, deny, `write "skip"`},
	})
}

func TestTApp(t *testing.T) {
	const data = "volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]"
	pool := func(n int, templates string, edits ...edit) write {
		return create(work(tapp, "t", append([]edit{replicas(n), mounts(), spec("templates: {" + templates + "}"), spec(`templatePool: {
		  free: {spec: {` + data + `}}, one: {spec: {nodeName: n1, ` + data + `}}, same: {spec: {nodeName: n1, ` + data + `}},
		  two: {spec: {nodeName: n2, ` + data + `}}, none: {spec: {}}}`)}, edits...)...))
	}
	runRows(t, []row{
		{"replicas of the main template share", disk, create(work(tapp, "t", replicas(2))), deny, deny, "2 pods of TApp/t"},
		{"one instance from the pool is alone", disk, pool(3, "'1': free"), allow, allow, ""},
		{"two instances of one entry share", disk, pool(3, "'1': free, '2': free"), deny, deny, "2 pods"},
		{"an instance past the replicas does not run", disk, pool(2, "'1': free, '2': free"), allow, allow, ""},
		{"entries on one node are together", disk, pool(2, "'0': one, '1': same"), allow, allow, ""},
		{"entries on two nodes are apart", disk, pool(2, "'0': one, '1': two"), deny, deny, "different nodes"},
		{"an entry takes the main template's place", disk, pool(2, "'0': none", mounts("data")), allow, allow, ""},
		{"a name that is not in the pool means the main template", disk, pool(2, "'0': default", mounts("data")), deny, deny, "2 pods"},
		{"a pool entry holds", with(disk, pool(1, "'0': free").object), create(app("a")), deny, deny, "TApp/t"},
	})
}

func TestEveryFindingIsReported(t *testing.T) {
	state := with(append(bound("logs", readWriteOncePod, csi), bound("cache", readWriteOnce, "nfs: {}")...), disk...)
	f := newFake(t, with(state, app("server", mounts("data", "logs", "cache"))))
	got := f.expect(create(work(deployment, "a", mounts("data", "logs", "cache"))), deny,
		`claim "data" (ReadWriteOnce) is held by Deployment/server`, `claim "logs" (ReadWriteOncePod) is held by Deployment/server`,
		`claim "logs" (ReadWriteOncePod) would stall`, `claim "data" (ReadWriteOnce) can stall`, `claim "cache" (ReadWriteOnce) is held by`)
	if len(got.Warnings) != 2 || strings.Contains(got.Message, "cache") {
		t.Errorf("the denial is %q and the warnings are %q", got.Message, got.Warnings)
	}
}

func TestManyHoldersHideNoDenialAndFillNoScreen(t *testing.T) {
	f := newFake(t, disk)
	for i := range 20 {
		f.store(work(job, fmt.Sprint("job-", i)), app(fmt.Sprint("friend-", i), onNode("n1")))
	}
	subject := create(app("a", onNode("n1")))
	subject.dryRun = true
	f.expect(subject, warn, "held by Job/job-0, Job/job-1, Job/job-10, others and")
	f.store(work(statefulSet, "zebra"))
	f.expect(subject, deny, "held by StatefulSet/zebra and")
}

func TestAFullMessageOfWarningsHidesNoDenial(t *testing.T) {
	f, replaced := newFake(t, disk), ""
	for i := range 6 {
		f.store(app(fmt.Sprint("old-", i), pinned(fmt.Sprint("n", i))))
		replaced += fmt.Sprint(" Deployment/old-", i)
	}
	f.store(app("last", pinned("n9")))
	f.expect(create(app("new", replaces(strings.TrimSpace(replaced)))), deny, "held by Deployment/last")
}
