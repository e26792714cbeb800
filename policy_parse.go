package ratelimit

import (
	"errors"
	"fmt"
	"regexp"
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
//	tenant    = 10000/s leased
//	search    = 60/30s sliding dry-run
//	login     = 5/15m lockout 15m fail-closed  # or fail-open, or fail-local
//
// Letter case, spaces, quotes, "per" for "/", a word such as "requests", and the spelling
// of units (ms, s, sec, minutes, h, day, week, months) make no difference. "#" and "//" start
// a comment, and so does ";" at the start of a line or before plain words. Names come back in
// lower case. An error names the line and the word.
func ParsePolicies(text string) (Policies, error) {
	policies := Policies{}
	for number, line := range textfile.Lines(text) {
		if err := policies.addLine(line); err != nil {
			return nil, fmt.Errorf("ratelimit: line %d: %w", number, err)
		}
	}

	if len(policies) == 0 {
		return nil, errors.New(`ratelimit: no policies in the text; write one such as "default = 100/minute"`)
	}
	return policies, nil
}

var (
	// commaBeforeName matches a comma that separates entries, and the name after it.
	commaBeforeName = regexp.MustCompile(`,\s*["']?([^\s,=]+)\s*=`)
	settingName     = regexp.MustCompile(`^(?i:burst|cost|lockout|in|from)$`)

	// mayBeMeant tells plain words from what may be an entry or a setting, even a wrong one.
	mayBeMeant = regexp.MustCompile(`(?i)[\d:=/]|^;\s*(in|from|unlimited|deny|burst|cost|lockout|leased|fixed|sliding|dry|fail)`)
)

// withoutRemark cuts a line at the first ";" after which it has only plain words.
func withoutRemark(line string) string {
	return textfile.WithoutRemark(line, mayBeMeant)
}

func (policies Policies) addLine(line string) error {
	for part := range strings.SplitSeq(withoutRemark(textfile.Unquote(line)), ";") {
		for _, entry := range splitAtCommas(part) {
			entry = textfile.Unquote(strings.TrimRight(entry, ", \t"))
			if entry == "" {
				continue
			}
			if err := policies.addEntry(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitAtCommas splits "a = 1/s, b = 2/s". A comma can also be part of a name, or stand before a setting.
func splitAtCommas(text string) (entries []string) {
	start := 0
	firstEquals := strings.IndexAny(text, "=:")
	for _, match := range commaBeforeName.FindAllStringSubmatchIndex(text, -1) {
		comma, name := match[0], text[match[2]:match[3]]
		if comma > firstEquals && !settingName.MatchString(name) {
			entries = append(entries, text[start:comma])
			start = comma + 1
		}
	}
	return append(entries, text[start:])
}

// addEntry reads one "name = policy" or "name: policy", and adds the policy under its lower-case name.
func (policies Policies) addEntry(entry string) error {
	name, text, found := strings.Cut(entry, "=")
	if before, after, hasColon := strings.Cut(entry, ": "); hasColon && len(before) < len(name) {
		name, text, found = before, after, true
	}
	name = textfile.Unquote(name)
	if !found || name == "" {
		return fmt.Errorf(`%.64q: each limit needs a name and "=" before it, as in "default = 100/minute"; a comment needs "#"`, entry)
	}
	if validateName(name) != nil || strings.ContainsAny(name, ` "'`) {
		return fmt.Errorf("%.64q: a name is one word of at most 128 ASCII characters, with no quotes", name)
	}

	lowerName := strings.ToLower(name)
	if _, repeated := policies[lowerName]; repeated {
		return fmt.Errorf("%q: this name is used twice; remove one", name)
	}

	policy, err := parsePolicy(textfile.Unquote(text))
	if err != nil {
		return fmt.Errorf("policy %q: %w", name, err)
	}
	policies[lowerName] = policy
	return nil
}

// UnmarshalText reads one policy, such as "100/minute burst 20", in the form of
// [ParsePolicies]. On an error p is unchanged.
func (p *Policy) UnmarshalText(text []byte) error {
	var words strings.Builder
	for _, line := range textfile.Lines(string(text)) {
		words.WriteString(withoutRemark(textfile.Unquote(line)) + " ")
	}
	policy, err := parsePolicy(textfile.Unquote(words.String()))
	if err != nil {
		return fmt.Errorf("ratelimit: %w", err)
	}
	*p = policy
	return nil
}
