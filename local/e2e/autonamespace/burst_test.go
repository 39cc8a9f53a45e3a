package autonamespace_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/admitfn/admitfn/local/e2e/e2etest"
	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/kube"
)

// BenchmarkBurst has 200 clients each write to a missing namespace of its own, all at once,
// with the default timeout of 5 s. The more objects a namespace gets, the sooner that runs out.
func BenchmarkBurst(b *testing.B) {
	for _, objects := range []int{3, 10, 30} {
		b.Run(fmt.Sprint("objects=", objects), func(b *testing.B) { burst(b, objects) })
	}
}

func burst(b *testing.B, objects int) {
	const clients = 200
	manifests := []string{
		"{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: 10}}}",
		"{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, default: {cpu: 500m}}]}}",
	}
	for i := len(manifests); i < objects; i++ {
		manifests = append(manifests, fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p%d}, spec: {podSelector: {}}}", i))
	}
	e := e2etest.Start(b, "autonamespace: {trigger: webhook, objects: ["+strings.Join(manifests, ", ")+"]}")
	var sent, stored atomic.Int32
	for b.Loop() {
		var all sync.WaitGroup
		for range clients {
			all.Go(func() {
				name := fmt.Sprint("team-", sent.Add(1))
				reply, err := e.Admin.Create(b.Context(), name, []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c"}}`), false)
				if err != nil {
					b.Error(err)
				} else if reply.Code == http.StatusCreated {
					stored.Add(1)
				}
			})
		}
		all.Wait()
	}
	for n := range sent.Load() {
		awaitDecisions(b, e.Function(function), fmt.Sprint("team-", n+1), 1)
	}
	var finished, halfMade float64
	e2etest.Must(b, kube.List(b.Context(), e.Admin.Kube(), kube.NamespacePath(""), func(ns *admission.Object) error {
		if ns.Meta().Annotations["admitfn/provisioned"] != "" {
			finished++
		} else if ns.Meta().Labels["app.kubernetes.io/managed-by"] == "admitfn" {
			halfMade++
		}
		return nil
	}))
	b.ReportMetric(halfMade/float64(b.N), "half-made/burst")
	b.ReportMetric(finished/float64(b.N), "finished/burst")
	b.ReportMetric(float64(stored.Load())/float64(b.N), "first-writes-stored/burst")
}
