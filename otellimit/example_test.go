package otellimit_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/otellimit"
)

// OpenTelemetry reads how many requests each policy has allowed and refused.
func ExampleRegister() {
	ctx := context.Background()
	reader := sdk.NewManualReader() // stands for your exporter
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))

	limiter := ratelimit.InMemory(ratelimit.PerHour(2))
	if err := otellimit.Register(provider, limiter); err != nil {
		log.Fatal(err)
	}
	for range 3 {
		if _, err := limiter.Allow(ctx, ratelimit.Check{Key: "user-7"}); err != nil {
			log.Fatal(err)
		}
	}

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name != "ratelimit.requests" {
			continue
		}
		for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
			fmt.Println(point.Attributes.Encoded(attribute.DefaultEncoder()), point.Value)
		}
	}
	// Unordered output:
	// policy=default,result=allowed 2
	// policy=default,result=refused 1
	// policy=default,result=would_refuse 0
}
