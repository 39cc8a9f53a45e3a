// Command peer is gomaxprocs written the usual controller-runtime way, for
// comparison. It logs nothing, which is in its favour.
package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type defaulter struct{}

func (defaulter) Default(_ context.Context, pod *corev1.Pod) error {
	if pod.Annotations["gomaxprocs-injector/inject"] == "disabled" {
		return nil
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			limit := c.Resources.Limits.Cpu()
			if limit.IsZero() || slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "GOMAXPROCS" }) {
				continue
			}
			c.Env = append(c.Env, corev1.EnvVar{Name: "GOMAXPROCS", Value: strconv.FormatInt(max(limit.MilliValue()/1000, 1), 10)})
		}
	}
	return nil
}

func main() {
	ctrllog.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	http.Handle("/", admission.WithDefaulter[*corev1.Pod](scheme, defaulter{}))
	// The floor: what net/http and the kernel cost with no work at all.
	http.HandleFunc("/empty", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
