package ratelimit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ratelimit/ratelimit/internal/textfile"
)

// ParsePolicies reads policies from a flag, an environment variable or a file, one
// a line or separated by ";":
//
//	default   = 100/minute burst 20
//	report    = 5/s burst 10 cost 5
//	daily     = 1000/day fixed
//	daily.pro = unlimited
//	daily.out = deny
//	credits   = 50000/month in Europe/Paris
//	seats     = 1000/year from 2027-03-15
//	signup    = 2/3s fixed from first request
//	search    = 60/30s sliding dry-run
//	login     = 5/15m lockout 15m fail-closed  # or fail-open, or fail-local
//
// Letter case, spaces, "per" for "/", and the spelling of units (ms, s, sec,
// minutes, h, day, week, months) make no difference. Names come back in lower case. An
// error names the line and the word.
func ParsePolicies(text string) (Policies, error) {
	policies := Policies{}
	for number, line := range textfile.Lines(text) {
		for entry := range strings.SplitSeq(line, ";") {
			entry = strings.TrimSpace(entry)
			if entry == "" {
				continue
			}
			if err := policies.addEntry(entry); err != nil {
				return nil, fmt.Errorf("ratelimit: line %d: %w", number, err)
			}
		}
	}

	if len(policies) == 0 {
		return nil, errors.New(`ratelimit: no policies in the text; write one such as "default = 100/minute"`)
	}
	return policies, nil
}

// addEntry reads one "name = policy", and adds the policy under its lower-case name.
func (policies Policies) addEntry(entry string) error {
	name, text, found := strings.Cut(entry, "=")
	name = strings.TrimSpace(name)
	if !found || name == "" {
		return fmt.Errorf(`%.64q: write a name, "=" and a limit, such as "default = 100/minute"`, entry)
	}
	if validateName(name) != nil || strings.ContainsAny(name, ` "'`) {
		return fmt.Errorf("%.64q: a name is one word of at most 128 ASCII characters, with no quotes", name)
	}

	lowerName := strings.ToLower(name)
	if _, repeated := policies[lowerName]; repeated {
		return fmt.Errorf("%q: this name is used twice; remove one", name)
	}

	policy, err := parsePolicy(text)
	if err != nil {
		return fmt.Errorf("policy %q: %w", name, err)
	}
	policies[lowerName] = policy
	return nil
}

// UnmarshalText reads one policy, such as "100/minute burst 20", in the form of
// [ParsePolicies]. On an error p is unchanged.
func (p *Policy) UnmarshalText(text []byte) error {
	policy, err := parsePolicy(string(text))
	if err != nil {
		return fmt.Errorf("ratelimit: %w", err)
	}
	*p = policy
	return nil
}
