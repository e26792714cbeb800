// Package prefixlist reads lists of networks, as people and their tools write them.
package prefixlist

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"unicode"

	"github.com/ratelimit/ratelimit/internal/textfile"
)

var (
	jsonObject = regexp.MustCompile(`^[\s\[]*\{\s*"[^"]*"\s*:`)
	markup     = regexp.MustCompile(`^\s*<`)

	// listName is the "trusted_proxies:" or "trusted =" before a list. A space after the colon
	// tells it from an IPv6 address.
	listName = regexp.MustCompile(`^\s*"?[A-Za-z_][\w.-]*"?\s*(=|:(\s|$))`)
	// yamlMark is the dash before an item, or the three before a document.
	yamlMark = regexp.MustCompile(`^\s*(---|-)(\s|$)`)

	// mayBeAddress matches a part of an address or a host name, even a mistyped one. After a ";",
	// anything else is a remark, as in "1.4.0.0/17 ; SBL256893".
	mayBeAddress = regexp.MustCompile(`\w[./]\w|::|[[:xdigit:]]:[[:xdigit:]]`)
)

// Parse returns the networks in a text.
func Parse(text string) ([]netip.Prefix, error) {
	if err := checkIsList(textfile.Clean(text)); err != nil {
		return nil, err
	}

	var prefixes []netip.Prefix
	hasName := false
	for number, line := range textfile.Lines(text) {
		line = yamlMark.ReplaceAllString(textfile.WithoutRemark(line, mayBeAddress), "")
		if name := listName.FindString(line); name != "" {
			if hasName || len(prefixes) > 0 {
				return nil, fmt.Errorf("line %d: %.64q: this starts a second list; give each list by itself", number, strings.TrimSpace(name))
			}
			hasName = true
			line = line[len(name):]
		}

		var err error
		prefixes, err = appendEntries(prefixes, entriesOf(line))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if hasName && len(prefixes) == 0 && !strings.Contains(text, "[") {
		return nil, errors.New("this is a name with no ranges, not a list; host names aren't looked up")
	}
	return prefixes, nil
}

func checkIsList(text string) error {
	switch {
	case jsonObject.MatchString(text):
		return errors.New("this is a JSON object, not a list. A provider's file has the ranges of many services, " +
			"and of its customers' machines; pick out those of your proxies, with jq for example")
	case markup.MatchString(text):
		return errors.New("this is HTML or XML, not a list of ranges; did a download fail?")
	}
	return nil
}

func entriesOf(line string) []string {
	line = strings.ReplaceAll(line, `\/`, "/") // JSON may escape a slash.
	return strings.FieldsFunc(line, func(r rune) bool {
		// Helm escapes its commas with a backslash.
		return unicode.IsSpace(r) || strings.ContainsRune(`,;"'“”‘’{}\`, r)
	})
}

// appendEntries reads the entries of one line.
func appendEntries(prefixes []netip.Prefix, entries []string) ([]netip.Prefix, error) {
	for i := 0; i < len(entries); i++ {
		entry := withoutListBrackets(entries[i])
		if entry == "" {
			continue
		}
		if mask, words := maskAt(entries[i+1:]); words > 0 && !strings.Contains(entry, "/") {
			entry += "/" + mask
			i += words
		}
		prefix, err := parseEntry(entry)
		if err != nil {
			return nil, fmt.Errorf("%.64q: %w", entry, err)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

// withoutListBrackets removes the brackets of a list, and leaves a pair around an IPv6 address.
func withoutListBrackets(entry string) string {
	entry = strings.Trim(entry, "[]")
	if strings.Contains(entry, "]") {
		return "[" + entry
	}
	return entry
}
