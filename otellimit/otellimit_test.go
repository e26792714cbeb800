package otellimit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/ratelimit/ratelimit/internal/tally/tallytest"
	"github.com/ratelimit/ratelimit/otellimit"
)

// read returns each point's value, or count, by "name attributes".
func read(t *testing.T, reader sdk.Reader) map[string]int64 {
	var data metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	points := map[string]int64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		add := func(attributes attribute.Set, value int64) {
			points[m.Name+" "+attributes.Encoded(attribute.DefaultEncoder())] = value
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Value)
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
		shared, memory, traffic := tallytest.Limiters(t)
		if err := errors.Join(
			otellimit.Register(provider, shared, attribute.String("l", "shared")),
			otellimit.Register(provider, memory, attribute.String("l", "memory")),
		); err != nil || otellimit.Register(provider, nil) == nil {
			t.Fatal("registering: ", err)
		}
		atStart := len(read(t, reader))

		traffic()
		points := read(t, reader)
		for name, want := range map[string]int64{
			"requests l=shared,policy=api,result=allowed":        4,
			"requests l=shared,policy=api,result=refused":        5,
			"requests l=shared,policy=api.pro,result=refused":    0,
			"requests l=shared,policy=trial,result=would_refuse": 4,
			"degraded l=shared,policy=api":                       4,
			"store.duration l=shared":                            8,
			"store.up l=shared":                                  0,
			"store.up l=memory":                                  1,
			"keys l=memory":                                      3,
			"evictions l=memory":                                 2,
		} {
			if got, present := points["ratelimit."+name]; got != want || !present {
				t.Errorf("%s: got %d (present: %v), want %d", name, got, present, want)
			}
		}
		if len(points) != atStart+1 || strings.Contains(fmt.Sprint(points), "s3cret") {
			t.Errorf("traffic may add the histogram to the %d series, and nothing else: %v", atStart, points)
		}
	})
}
