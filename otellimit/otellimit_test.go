package otellimit_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/ratelimit/ratelimit/internal/metricstest"
	"github.com/ratelimit/ratelimit/otellimit"
)

// read returns the value of each point, or its count if it is a histogram's. The keys
// are the metric's name, a space, and the point's attributes.
func read(t *testing.T, reader sdk.Reader) map[string]int64 {
	t.Helper()
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}

	points := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		add := func(attributes attribute.Set, value int64) {
			points[m.Name+" "+attributes.Encoded(attribute.DefaultEncoder())] = value
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Value)
			}
		case metricdata.Sum[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, int64(p.Value))
			}
		case metricdata.Gauge[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, int64(p.Count))
			}
		}
	}
	return points
}

func TestReadingTheSDK(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := sdk.NewManualReader()
		provider := sdk.NewMeterProvider(sdk.WithReader(reader))
		limiters := metricstest.NewLimiters(t)
		if err := otellimit.Register(provider, limiters.Shared, attribute.String("l", "shared")); err != nil {
			t.Fatal(err)
		}
		if err := otellimit.Register(provider, limiters.Memory, attribute.String("l", "memory")); err != nil {
			t.Fatal(err)
		}
		if err := otellimit.Register(provider, nil); err == nil {
			t.Fatal("a nil limiter was registered")
		}
		seriesAtStart := len(read(t, reader))

		limiters.SendTraffic(t.Context())
		points := read(t, reader)

		wantPoints := map[string]int64{
			"requests l=shared,policy=api,result=allowed":        4,
			"requests l=shared,policy=api,result=refused":        5,
			"requests l=shared,policy=api.pro,result=refused":    0,
			"requests l=shared,policy=trial,result=would_refuse": 4,
			"requests l=memory,policy=in-flight,result=refused":  1,
			"waited l=memory,policy=in-flight":                   1,
			"waited.time l=memory,policy=in-flight":              2,
			"waiting l=memory":                                   1,
			"degraded l=shared,policy=api":                       4,
			"store.duration l=shared":                            6,
			"store.up l=shared":                                  0,
			"store.up l=memory":                                  1,
			"keys l=memory":                                      3,
			"backlog.keys l=shared":                              1,
			"backlog.tokens l=shared":                            2,
			"backlog.dropped l=shared":                           7,
			"evictions l=memory":                                 2,
		}
		for name, want := range wantPoints {
			if got, present := points["ratelimit."+name]; got != want || !present {
				t.Errorf("%s: got %d (present: %v), want %d", name, got, present, want)
			}
		}
		if len(points) != seriesAtStart+1 {
			t.Errorf("traffic may add the histogram to the %d series, and nothing else: %v", seriesAtStart, points)
		}
		if strings.Contains(fmt.Sprint(points), metricstest.Secret) {
			t.Errorf("a client's text is in %v", points)
		}
	})
}
