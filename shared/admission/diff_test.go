package admission_test

import (
	"context"
	stdjson "encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/admitfn/admitfn/shared/admission"
	"github.com/admitfn/admitfn/shared/admission/admissiontest"
	"github.com/admitfn/admitfn/shared/config"
)

func serving(declaration string, handler admission.Handler) admission.Function {
	return admission.Function{Name: "fn", Declaration: []byte(declaration), New: func(*config.Config, admission.Env) (admission.Behaviour, error) {
		return admission.Behaviour{Routes: map[string]admission.Handler{"main": handler}}, nil
	}}
}

// patched sends an object, decoded as a T, to a behaviour that fills in a patch.
func patched[T any](t *testing.T, object jsontext.Value, fill func(*admission.Patch, *T)) (admissiontest.Result, error) {
	t.Helper()
	handler := admission.Handle(func(_ context.Context, _ *admission.Request, object, _ *T) (admission.Decision, error) {
		var patch admission.Patch
		fill(&patch, object)
		return admission.Mutate("edited", "edit it", &patch), nil
	})
	return admissiontest.Review(t, start(t, serving(anyWrite, handler), ""), "", write(admission.Create), object, nil)
}

func diffed(t *testing.T, object jsontext.Value, edit func(*corev1.Pod)) admissiontest.Result {
	t.Helper()
	got, err := patched(t, object, func(patch *admission.Patch, pod *corev1.Pod) {
		after := pod.DeepCopy()
		edit(after)
		patch.Diff(pod, after)
	})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestDiffGivesTheSmallestPatch(t *testing.T) {
	pod := admissiontest.JSON(t, `{metadata: {labels: {a/b: c}}, spec: {
  containers: [
    {name: app, future: 1, args: [a, b, c], resources: {limits: {cpu: "0.5"}}, volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /b}]},
    {name: two}, {name: three}],
  volumes: [{name: v, projected: {sources: [{secret: {name: s}}, {configMap: {name: c}}]}}]}}`)
	for _, c := range []struct {
		name string
		edit func(*corev1.Pod)
		want string
	}{
		{"no edit, though the type respells a quantity", func(*corev1.Pod) {}, ""},
		{"a sidecar that is put first", func(p *corev1.Pod) {
			p.Spec.Containers = slices.Insert(p.Spec.Containers, 0, corev1.Container{Name: "new"})
		},
			`{op: add, path: /spec/containers/0, value: {name: new, resources: {}}}`},
		{"a move", func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers[1:], p.Spec.Containers[0]) },
			`{op: move, from: /spec/containers/0, path: /spec/containers/2}`},
		{"a removal", func(p *corev1.Pod) { p.Spec.Containers = p.Spec.Containers[1:] }, `{op: remove, path: /spec/containers/0}`},
		{"one of a list of strings", func(p *corev1.Pod) { p.Spec.Containers[0].Args[1] = "x" }, `{op: replace, path: /spec/containers/0/args/1, value: x}`},
		{"a struct that the object lacks", func(p *corev1.Pod) {
			p.Spec.Containers[1].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("1")}
		},
			`{op: add, path: /spec/containers/1/resources, value: {limits: {cpu: "1"}}}`},
		{"an escaped key", func(p *corev1.Pod) { p.Labels["a/b"] = "" }, `{op: replace, path: /metadata/labels/a~1b, value: ""}`},
		{"mounts of one volume", func(p *corev1.Pod) {
			p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: "/b", ReadOnly: true}}
		}, `{op: add, path: /spec/containers/0/volumeMounts/1/readOnly, value: true}, {op: remove, path: /spec/containers/0/volumeMounts/0}`},
		{"items with no identity", func(p *corev1.Pod) {
			projected := p.Spec.Volumes[0].Projected
			projected.Sources[1].ConfigMap.Optional = new(false)
			projected.Sources = projected.Sources[1:]
		}, `{op: add, path: /spec/volumes/0/projected/sources/1/configMap/optional, value: false}, {op: remove, path: /spec/volumes/0/projected/sources/0}`},
		{"empty values that have a meaning", func(p *corev1.Pod) {
			p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "e", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
			p.Spec.RuntimeClassName = new("")
		}, `{op: add, path: /spec/volumes/1, value: {name: e, emptyDir: {}}}, {op: add, path: /spec/runtimeClassName, value: ""}`},
	} {
		got := diffed(t, pod, c.edit).Patch
		if (got == nil) != (c.want == "") || (got != nil && !jsonpatch.Equal(got, admissiontest.JSON(t, "["+c.want+"]"))) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestSetAndAppendKeepAValuesMeaningToo(t *testing.T) {
	term := corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{}}
	for _, fill := range []func(*admission.Patch, *corev1.Pod){
		func(p *admission.Patch, _ *corev1.Pod) { p.Set("/terms/0", term) },
		func(p *admission.Patch, _ *corev1.Pod) { p.Append("/terms", 0, term) },
	} {
		if got, err := patched(t, jsontext.Value("{}"), fill); err != nil || !strings.Contains(string(got.Object), `"labelSelector":{}`) {
			t.Errorf("got %s, %v", got.Object, err)
		}
	}
}

func TestDiffOfOtherTypes(t *testing.T) {
	got, err := patched(t, jsontext.Value(`{"kind":"K","n":9007199254740993}`), func(p *admission.Patch, u *unstructured.Unstructured) {
		after := u.DeepCopy()
		after.SetLabels(map[string]string{"a": "b"})
		p.Diff(u, after)
		p.Set("/metadata/labels/c", "d")
	})
	if want := `{"kind":"K","n":9007199254740993,"metadata":{"labels":{"a":"b","c":"d"}}}`; err != nil || string(got.Object) != want {
		t.Errorf("got %s, %v", got.Object, err)
	}
	type partial struct {
		Spec struct {
			Size int `json:"size,omitempty"`
		} `json:"spec,omitzero"`
	}
	got, err = patched(t, jsontext.Value(`{"spec":{"future":1}}`), func(p *admission.Patch, before *partial) {
		after := *before
		after.Spec.Size = 2
		p.Diff(*before, after)
	})
	if want := `{"spec":{"future":1,"size":2}}`; err != nil || string(got.Object) != want {
		t.Errorf("got %s, %v", got.Object, err)
	}
}

// An item that is taken for another, or for a new one, loses the fields that the Go type lacks.
func TestDiffKeepsAnEditedItemsUnknownFields(t *testing.T) {
	type item struct {
		Name string `json:"name,omitempty"`
		Host string `json:"host,omitempty"`
		Key  string `json:"key,omitempty"`
		Type string `json:"type,omitempty"`
		Port int    `json:"port,omitempty"`
	}
	type object struct {
		List []item `json:"list"`
	}
	for _, c := range []struct {
		name, before string
		after        []item
		want         string
	}{
		{"all that is known of it changes", `{host: shop.example.com, x: 1}`, []item{{Host: "store"}}, `{host: store, x: 1}`},
		{"its neighbour goes", `{host: a.example.com, x: 1}, {host: b.example.com, x: 2}`, []item{{Host: "b.dev.example.com"}}, `{host: b.dev.example.com, x: 2}`},
		{"it becomes like its neighbour", `{host: a, x: 1}, {host: b, x: 2}`, []item{{Host: "b"}, {Host: "b"}}, `{host: b, x: 1}, {host: b, x: 2}`},
		{"it takes its neighbour's port", `{name: a, port: 80, x: 1}, {name: b, port: 81, x: 2}`, []item{{Name: "a", Port: 81}, {Name: "b", Port: 82}},
			`{name: a, port: 81, x: 1}, {name: b, port: 82, x: 2}`},
		{"it gains a key", `{x: 1}`, []item{{Key: "gpu"}}, `{key: gpu, x: 1}`},
		{"another of its type replaces it", `{name: old, type: s3, x: 1}`, []item{{Name: "new", Type: "s3"}}, `{name: new, type: s3}`},
	} {
		got, err := patched(t, admissiontest.JSON(t, "{list: ["+c.before+"]}"), func(p *admission.Patch, before *object) { p.Diff(before, &object{c.after}) })
		if err != nil || !jsonpatch.Equal(got.Object, admissiontest.JSON(t, "{list: ["+c.want+"]}")) {
			t.Errorf("%s: got %s, %v", c.name, got.Object, err)
		}
	}
}

func TestATypeWrittenForEncodingJSONWorks(t *testing.T) {
	type Common struct {
		Size stdjson.Number `json:"size"`
	}
	type object struct {
		Common `json:",inline,omitempty"`
	}
	got, err := patched(t, jsontext.Value(`{"size":1.5}`), func(p *admission.Patch, before *object) {
		p.Diff(before, &object{Common{before.Size + "1"}})
	})
	if want := `{"size":1.51}`; err != nil || string(got.Object) != want {
		t.Errorf("got %s, %v", got.Object, err)
	}
}

func TestAMisusedDiffIsAFailure(t *testing.T) {
	for want, fill := range map[string]func(*admission.Patch, *corev1.Pod){
		"want two values of one type": func(p *admission.Patch, pod *corev1.Pod) { p.Diff(pod, *pod) },
		"the whole object":            func(p *admission.Patch, pod *corev1.Pod) { p.Diff(pod.Spec.Containers, pod.Spec.InitContainers) },
		`they differ at "/containers"`: func(p *admission.Patch, pod *corev1.Pod) {
			after := pod.Spec.DeepCopy()
			after.Containers[0].Image = "i"
			p.Diff(&pod.Spec, after)
		},
	} {
		if _, err := patched(t, jsontext.Value(`{"spec":{"containers":[{"name":"a"}]}}`), fill); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAQuantityThatWouldNeverBeDecodedIsAFailure(t *testing.T) {
	pod := jsontext.Value(`{"spec":{"containers":[{"resources":{"limits":{"cpu":"1e-999999999"}}}],"volumes":[{"emptyDir":{"sizeLimit":1e999999999}}]}}`)
	type view struct {
		admission.Object
		Spec struct {
			Volumes []struct {
				EmptyDir struct {
					SizeLimit resource.Quantity `json:"sizeLimit"`
				} `json:"emptyDir"`
			} `json:"volumes"`
		} `json:"spec"`
	}
	_, whole := patched(t, pod, func(*admission.Patch, *corev1.Pod) {})
	_, viewed := patched(t, pod, func(*admission.Patch, *view) {})
	if !strings.Contains(fmt.Sprint(whole), "limits/cpu") || !strings.Contains(fmt.Sprint(viewed), "sizeLimit") {
		t.Errorf("got %v and %v", whole, viewed)
	}
}

// newFiller fills any part of a pod. Every string is a new one, so that each list item has a name of its own.
func newFiller(seed int64) *randfill.Filler {
	serial := 0
	return randfill.NewWithSeed(seed).NilChance(0.6).NumElements(1, 4).Funcs(
		func(s *string, c randfill.Continue) {
			serial++
			*s = fmt.Sprint([]string{"a", "b/~", "<é\n"}[c.Intn(3)], serial)
		},
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(9000), resource.DecimalSI)
		},
		func(i *intstr.IntOrString, c randfill.Continue) { *i = intstr.FromInt32(c.Int31()) },
		func(*metav1.Time, randfill.Continue) {},
		func(**metav1.Time, randfill.Continue) {},
		func(*[]metav1.ManagedFieldsEntry, randfill.Continue) {},
	)
}

// editList removes, changes, inserts and moves items at random.
func editList[T any](random *rand.Rand, filler *randfill.Filler, list []T, change func(*T)) []T {
	list = slices.DeleteFunc(list, func(T) bool { return random.IntN(4) == 0 })
	for i := range list {
		if random.IntN(2) == 0 {
			change(&list[i])
		}
	}
	for range random.IntN(3) {
		var item T
		filler.Fill(&item)
		list = slices.Insert(list, random.IntN(len(list)+1), item)
	}
	if random.IntN(3) == 0 {
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	}
	return list
}

func editPod(random *rand.Rand, filler *randfill.Filler, pod *corev1.Pod) {
	filler.Fill(&pod.Labels)
	filler.Fill(&pod.Spec.Affinity)
	pod.Spec.Volumes = editList(random, filler, pod.Spec.Volumes, func(v *corev1.Volume) { filler.Fill(&v.VolumeSource) })
	pod.Spec.Containers = editList(random, filler, pod.Spec.Containers, func(c *corev1.Container) {
		filler.Fill(&c.Resources)
		filler.Fill(&c.SecurityContext)
		c.Args = editList(random, filler, c.Args, func(arg *string) { *arg = "same" })
		c.Env = editList(random, filler, c.Env, func(e *corev1.EnvVar) { filler.Fill(&e.ValueFrom) })
		c.VolumeMounts = editList(random, filler, c.VolumeMounts, func(m *corev1.VolumeMount) { m.ReadOnly = !m.ReadOnly })
	})
}

// eachNamed visits every list item that has a name.
func eachNamed(value any, visit func(name string, item map[string]any)) {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			eachNamed(member, visit)
		}
	case []any:
		for _, item := range value {
			fields, _ := item.(map[string]any)
			if name, _ := fields["name"].(string); name != "" {
				visit(name, fields)
			}
			eachNamed(item, visit)
		}
	}
}

func TestDiffOverGeneratedPodsAndEdits(t *testing.T) {
	for seed := range int64(150) {
		filler, random := newFiller(seed), rand.New(rand.NewPCG(uint64(seed), 0))
		var pod, want, got corev1.Pod
		filler.Fill(&pod)
		raw, _ := stdjson.Marshal(pod)
		tree, known := admissiontest.Field(t, raw, ""), map[string]bool{}
		eachNamed(tree, func(name string, item map[string]any) { item["future"], known[name] = name, true })
		object, _ := stdjson.Marshal(tree)

		if patch := diffed(t, object, func(*corev1.Pod) {}).Patch; patch != nil {
			t.Fatalf("seed %d: no edit gave the patch %s", seed, patch)
		}
		result := diffed(t, object, func(p *corev1.Pod) {
			editPod(random, filler, p)
			want = *p
		})
		if err := stdjson.Unmarshal(result.Object, &got); err != nil || !equality.Semantic.DeepEqual(got, want) {
			t.Fatalf("seed %d: the patch does not give the edited pod (%v): %s", seed, err, result.Patch)
		}
		eachNamed(admissiontest.Field(t, result.Object, ""), func(name string, item map[string]any) {
			if future, has := item["future"]; has != known[name] || (has && future != name) {
				t.Fatalf("seed %d: the item %q has the unknown field of %v", seed, name, future)
			}
		})
	}
}
