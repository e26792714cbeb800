package ratelimit

import (
	"encoding/json"
	"fmt"
	"maps"
)

// Policies can be one string, as in a flag or an environment variable, or a map of strings, as
// in a configuration file. Some decoders give up on a map once a type reads text, so those have
// a method each. None of them needs an import.

// UnmarshalText replaces the policies with those that [ParsePolicies] reads. On an error they
// are unchanged.
func (policies *Policies) UnmarshalText(text []byte) error {
	parsed, err := ParsePolicies(string(text))
	if err != nil {
		return err
	}
	*policies = parsed
	return nil
}

// MarshalText returns what String does, or an error if a policy is invalid. With
// [Policies.UnmarshalText], it makes Policies work with flag.TextVar.
func (policies Policies) MarshalText() ([]byte, error) {
	for name, policy := range policies {
		if err := policy.validate(); err != nil {
			return nil, fmt.Errorf("ratelimit: policy %.128q: %w", name, err)
		}
	}
	return []byte(policies.String()), nil
}

// UnmarshalJSON reads an object of policies by name, or one string.
func (policies *Policies) UnmarshalJSON(data []byte) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return policies.UnmarshalTOML(value)
}

// MarshalJSON writes an object of policies by name.
func (policies Policies) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]Policy(policies))
}

// MarshalYAML gives YAML encoders a map of policies by name.
func (policies Policies) MarshalYAML() (any, error) { return map[string]Policy(policies), nil }

// UnmarshalTOML reads a table of policies by name, or one string, for github.com/BurntSushi/toml.
func (policies *Policies) UnmarshalTOML(value any) error {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return policies.UnmarshalText([]byte(value))
	case map[string]any:
		return policies.addTable(value)
	default:
		return fmt.Errorf(`ratelimit: policies are a %T; write a map of names to limits such as "100/minute"`, value)
	}
}

// addTable adds to the policies that there are, as a decoder does to any map.
func (policies *Policies) addTable(table map[string]any) error {
	read := Policies{}
	for name, value := range table {
		text, isText := value.(string)
		if !isText {
			return fmt.Errorf(`ratelimit: policy %.128q: write it as one string, such as "100/minute burst 20", `+
				`and in TOML put a name with a dot in quotes`, name)
		}
		var policy Policy
		if err := policy.UnmarshalText([]byte(text)); err != nil {
			return fmt.Errorf("policy %.128q: %w", name, err)
		}
		read[name] = policy
	}

	if *policies == nil {
		*policies = Policies{}
	}
	maps.Copy(*policies, read)
	return nil
}
