package sidecar

import (
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitfn/admitfn/shared/admission/admissiontest"
)

func readYAML(t *testing.T, path string) jsontext.Value {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return admissiontest.JSON(t, string(text))
}

func configureTemplate(template jsontext.Value) error {
	_, err := Function().Configure([]byte(`{"templates":{"t":` + string(template) + `}}`))
	return err
}

func TestBadTemplatesAreRefusedWithTheirPath(t *testing.T) {
	var cases []struct {
		Fault    string         `json:"fault"`
		Template jsontext.Value `json:"template"`
	}
	if err := json.Unmarshal(readYAML(t, "testdata/bad-templates.yaml"), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		if err, want := configureTemplate(c.Template), "sidecar.templates.t"+c.Fault; err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", c.Template, err, want)
		}
	}
}

func TestUnusualTemplateLoads(t *testing.T) {
	if err := configureTemplate(readYAML(t, "testdata/good-template.yaml")); err != nil {
		t.Error(err)
	}
}

func TestBadSettingsAreRefusedWithTheirPath(t *testing.T) {
	for settings, want := range map[string]string{
		`{osiris: {}}`:                                           "sidecar.osiris.image: is required",
		`{osiris: {image: ""}}`:                                  "sidecar.osiris.image: is required",
		`{osiris: {image: i, profile: fork}}`:                    `sidecar.osiris.profile: "fork" is not one of deislabs, dailymotion`,
		`{osiris: {image: i, basePort: 80}}`:                     "sidecar.osiris.basePort: 80 is below the minimum",
		`{osiris: {image: i, logLevel: 0}}`:                      "sidecar.osiris.logLevel: only the dailymotion profile",
		`{osiris: {image: i, otlpEndpoint: e}}`:                  "sidecar.osiris.otlpEndpoint: only the dailymotion profile",
		`{osiris: {image: i, resources: {limit: {}}}}`:           `sidecar.osiris.resources.limit: unknown key; the nearest valid key is "limits"`,
		`{osiris: {image: i, resources: {limits: {cpu: lots}}}}`: "sidecar.osiris.resources.limits.cpu: quantities must match",
		`{osiris: {image: i, resources: {limits: {cpu: -1}}}}`:   "sidecar.osiris.resources.limits.cpu: may not be negative",
		`{templates: {"a,b": {labels: {a: b}}}}`:                 "sidecar.templates.a,b: a template's name is",
		`{templates: {t: null}}`:                                 "sidecar.templates.t: the template adds nothing",
		`{templates: {t: "containers: []"}}`:                     "sidecar.templates.t: want object, got string",
		`{templates: {a: {containers: [{}]}, b: {}}}`: "sidecar.templates.a.containers[0].name: is required\n" +
			"sidecar.templates.a.containers[0].image: is required\nsidecar.templates.b: the template adds nothing",
	} {
		if _, err := Function().Configure(admissiontest.JSON(t, settings)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", settings, err, want)
		}
	}
}
