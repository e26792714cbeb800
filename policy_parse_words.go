package ratelimit

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// policyWord matches the word that a policy's text starts with. Words need no space
// between them, so "100/1min" is "100", "/", "1" and "min".
var policyWord = regexp.MustCompile(`^(?i:` +
	`[-+]?\d([\d.,_]*[\d._])?` + // a number, with any sign or separators, so that an error quotes all of it
	`|(dry|fail)[-_\s]*\pL+` + // a setting of two parts, such as "dry run" or "fail_open"
	`|\pL[-_\pL]*` + // letters
	`|.)`) // any other character

// A wordScanner steps through the words of one policy's text.
type wordScanner struct {
	word  string // the current word in lower case, or "" at the end of the text
	typed string // the current word as it was typed
	rest  string // the text after the current word
}

// newWordScanner returns a scanner that stands at the first word of text.
func newWordScanner(text string) *wordScanner {
	s := &wordScanner{rest: text}
	s.advance()
	return s
}

// advance moves to the next word.
func (s *wordScanner) advance() {
	text := strings.TrimLeftFunc(s.rest, unicode.IsSpace)
	s.typed = policyWord.FindString(text)
	s.word = strings.ToLower(s.typed)
	s.rest = text[len(s.typed):]
}

// advancePastName moves past a setting's name, and any "=" or ":" before its value.
func (s *wordScanner) advancePastName() {
	s.advance()
	if s.word == "=" || s.word == ":" {
		s.advance()
	}
}

var startOfLimit = regexp.MustCompile(`^(?i:(;|and\b|&)?\s*\d+\s*\pL*\s*(/|per\b))`)

// atLimit reports whether the words are the start of a limit, such as "50 per hour".
func (s *wordScanner) atLimit() bool {
	return startOfLimit.MatchString(s.typed + s.rest[:min(len(s.rest), 64)])
}

// widen makes the current word all that a pattern matches from its start, if anything, and
// returns that as it was typed.
func (s *wordScanner) widen(pattern *regexp.Regexp) string {
	text := s.typed + s.rest
	match := pattern.FindString(text)
	if match != "" {
		s.typed = match
		s.word = strings.ToLower(match)
		s.rest = text[len(match):]
	}
	return match
}

// skipPhrase moves past the words that a pattern matches, and reports whether there were any.
func (s *wordScanner) skipPhrase(pattern *regexp.Regexp) bool {
	if s.widen(pattern) == "" {
		return false
	}
	s.advance()
	return true
}

// atEnd reports whether all words have been read.
func (s *wordScanner) atEnd() bool {
	return s.word == ""
}

// atNumber reports whether the current word starts with a digit.
func (s *wordScanner) atNumber() bool {
	return !s.atEnd() && '0' <= s.word[0] && s.word[0] <= '9'
}

// letters returns only the letters of the current word, so that "dry-run", "dry_run"
// and "dry run" all give "dryrun".
func (s *wordScanner) letters() string {
	var letters strings.Builder
	for _, r := range s.word {
		if unicode.IsLetter(r) {
			letters.WriteRune(r)
		}
	}
	return letters.String()
}

// lookAhead returns the text after the current word, trimmed and in lower case.
func (s *wordScanner) lookAhead() string {
	return strings.ToLower(strings.TrimSpace(s.rest))
}

// errorHere returns an error that quotes the current word and gives the advice.
func (s *wordScanner) errorHere(advice string) error {
	if s.atEnd() {
		return fmt.Errorf("the text ends early: %s", advice)
	}
	return fmt.Errorf("%.64q: %s", s.typed, advice)
}
