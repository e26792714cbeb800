package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	burntsushi "github.com/BurntSushi/toml"
	"github.com/caarlos0/env/v11"
	pelletier "github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/ratelimit/ratelimit"
)

type settings struct {
	Limits ratelimit.Policies `env:"LIMITS" json:"limits" toml:"limits" yaml:"limits"`
}

const wantedLimits = "api = 100/minute burst 20\napi.pro = unlimited\n"

type settingsFormat struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
	good      []string
	asFields  []string
}

var tomlSettings = []string{
	"[limits]\napi = '100/minute burst 20'\n'api.pro' = 'unlimited'",
	"limits = { api = '100/minute burst 20', 'api.pro' = 'unlimited' }",
	"limits = 'api = 100/minute burst 20; api.pro = unlimited'",
}

var tomlAsFields = []string{
	"[limits.api]\nrate = 100\nburst = 20\nwindow = '1m'",
	"[limits]\napi = { rate = 100, burst = 20, window = '1m' }",
}

var settingsFormats = map[string]settingsFormat{
	"JSON": {
		marshal: json.Marshal, unmarshal: json.Unmarshal,
		good: []string{
			`{"limits": {"api": "100/minute burst 20", "api.pro": "unlimited"}}`,
			`{"limits": "api = 100/minute burst 20; api.pro = unlimited"}`,
		},
		asFields: []string{`{"limits": {"api": {"rate": 100, "burst": 20, "window": "1m"}}}`},
	},
	"YAML": {
		marshal: yaml.Marshal, unmarshal: yaml.Unmarshal,
		good: []string{
			"limits:\n  api: 100/minute burst 20\n  api.pro: unlimited",
			"limits: |\n  api = 100/minute burst 20\n  api.pro = unlimited",
		},
		asFields: []string{"limits:\n  api: {rate: 100, burst: 20, window: 1m}"},
	},
	"BurntSushi": {marshal: burntsushi.Marshal, unmarshal: burntsushi.Unmarshal, good: tomlSettings, asFields: tomlAsFields},
	"pelletier":  {marshal: pelletier.Marshal, unmarshal: pelletier.Unmarshal, good: tomlSettings, asFields: tomlAsFields},
}

func TestPoliciesInConfigurationFiles(t *testing.T) {
	for name, format := range settingsFormats {
		t.Run(name, func(t *testing.T) {
			for _, text := range format.good {
				var read, again settings
				equal(t, text, fmt.Sprint(format.unmarshal([]byte(text), &read)), "<nil>")
				equal(t, text, read.Limits.String(), wantedLimits)

				written, err := format.marshal(read)
				noError(t, err)
				noError(t, format.unmarshal(written, &again))
				equal(t, string(written), again.Limits.String(), wantedLimits)
			}

			// The decoder stops these, or else NewLimiter does.
			for _, text := range format.asFields {
				var read settings
				err := format.unmarshal([]byte(text), &read)
				if err == nil {
					_, err = ratelimit.NewLimiter(read.Limits)
				}
				mentions(t, fmt.Sprint(err), `"100/minute`)
			}
		})
	}
}

func TestPoliciesInTheEnvironment(t *testing.T) {
	t.Setenv("LIMITS", "api=100/minute burst 20,api.pro=unlimited")
	read, err := env.ParseAs[settings]()
	noError(t, err)
	equal(t, "limits", read.Limits.String(), wantedLimits)
}
