package backends_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
)

func ExampleNewManager() {
	// An operator passes its manager in place of nil.
	gangs, err := backends.NewManager(context.Background(), nil, "kai-scheduler", backends.Options{}, podgroup.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gangs.Describe().Name, gangs.Describe().Has(podgroup.FeatureQueue))
	// Output: kai true
}

func describe(backend podgroup.Backend, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return backend.Describe().Name + "/" + backend.Describe().SchedulerName
}

func TestFlagValues(t *testing.T) {
	for value, want := range map[string]string{
		"":                  "off/",
		"off":               "off/",
		"Volcano":           "volcano/volcano",
		"scheduler-plugins": "scheduler-plugins/scheduler-plugins-scheduler",
		"native":            "native/",
		"kai":               "kai/kai-scheduler",
		"kai-scheduler":     "kai/kai-scheduler",
		"yunikorn":          "yunikorn/yunikorn",
		"auto":              `error: backend "auto" needs a cluster: name one of volcano, scheduler-plugins, native, kai, yunikorn`,
		"vulcano":           `error: unknown backend "vulcano": want one of volcano, scheduler-plugins, native, kai, yunikorn, auto or off`,
	} {
		if got := describe(backends.New(t.Context(), nil, value, backends.Options{})); got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}

func TestKubeflowFlagValues(t *testing.T) {
	for value, want := range map[string]string{
		"":                  "off/",
		"None":              "off/",
		"none":              "scheduler-plugins/none",
		"auto":              "scheduler-plugins/auto",
		"VOLCANO":           "volcano/volcano",
		"scheduler-plugins": "scheduler-plugins/scheduler-plugins",
		"default-scheduler": "scheduler-plugins/default-scheduler",
		"not a name":        `error: options.SchedulerName: "not a name"`,
	} {
		got := describe(backends.New(t.Context(), nil, value, backends.Options{KubeflowFlag: true}))
		if got, _, _ = strings.Cut(got, ": a lowercase"); got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}
