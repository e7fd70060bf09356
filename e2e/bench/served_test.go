package bench_test

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/gangkit/gangkit/e2e/internal/harness"
)

// requestCounts are by verb and resource. They show what the API server spends its CPU on.
type requestCounts map[string]float64

var requestTotal = regexp.MustCompile(`(?m)^apiserver_request_total\{.*,resource="(.*?)",.*,subresource="(.*?)",verb="(.*?)".*\} (.*)$`)

func requestsServed(b *testing.B, config *rest.Config) requestCounts {
	metrics, err := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	harness.Must(b, err)
	counts := requestCounts{}
	for _, match := range requestTotal.FindAllStringSubmatch(string(metrics), -1) {
		count, err := strconv.ParseFloat(match[4], 64)
		harness.Must(b, err)
		counts[match[3]+" "+strings.Trim(match[1]+"/"+match[2], "/")] += count
	}
	return counts
}

// since lists the five kinds of request that have grown most.
func (c requestCounts) since(before requestCounts) string {
	growth := func(kind string) float64 { return c[kind] - before[kind] }
	kinds := slices.SortedFunc(maps.Keys(c), func(a, b string) int { return cmp.Compare(growth(b), growth(a)) })
	var lines []string
	for _, kind := range kinds[:min(5, len(kinds))] {
		lines = append(lines, fmt.Sprintf("%.0f %s", growth(kind), kind))
	}
	return strings.Join(lines, ", ")
}
