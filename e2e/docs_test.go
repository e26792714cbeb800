package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	headingLine = regexp.MustCompile(`(?m)^#{1,6} +(.*\S)`)

	// localLink captures a path and an anchor. Either may be empty.
	localLink = regexp.MustCompile(`\]\(([^:#)]*)(?:#([^)]*))?\)`)

	// notInAnchors matches what GitHub drops from a heading: a link's target, and punctuation.
	notInAnchors = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)

	// harmless matches the lines that the compiler may print. A snippet may leave a
	// variable or an import unused, and nothing else.
	harmless = regexp.MustCompile(`^#|^$|^go: downloading|declared and not used|imported( as \w+)? and not used`)
)

// preludePath has the imports and the variables that the docs take for granted.
const preludePath = "testdata/snippets.go"

// pages returns the text of each page of the docs, by its path.
func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../examples/*.md"} {
		paths, err := filepath.Glob(pattern)
		noError(t, err)
		for _, path := range paths {
			texts[path] = readFile(t, path)
		}
	}
	return texts
}

func TestCodeInTheDocsCompiles(t *testing.T) {
	var snippets []string
	for path, text := range pages(t) {
		// The tutorial's blocks make up a program of their own, which TestTutorial builds.
		if path != tutorialPath {
			snippets = append(snippets, snippetsOf(path, text)...)
		}
	}
	equal(t, "there are blocks", len(snippets) > 0, true)

	output := compileInPlaceOfPrelude(t, readFile(t, preludePath)+strings.Join(snippets, ""))
	for line := range strings.SplitSeq(output, "\n") {
		if !harmless.MatchString(line) {
			t.Error(line)
		}
	}
}

// snippetsOf returns each Go block of a page as a declaration.
func snippetsOf(path, text string) []string {
	var snippets []string
	for _, match := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		start, end := match[2], match[3] // of the first group
		code := text[start:end]

		// The directive makes the compiler's errors point at the page.
		line := 1 + strings.Count(text[:start], "\n")
		snippet := fmt.Sprintf("\n//line %s:%d\n%s", path, line, code)
		if !strings.HasPrefix(code, "func ") && !strings.HasPrefix(code, "type ") {
			snippet = "\nfunc _() {" + snippet + "}\n"
		}
		snippets = append(snippets, snippet)
	}
	return snippets
}

// compileInPlaceOfPrelude returns all that the compiler prints. An overlay puts the
// source inside this module without writing to the repository.
func compileInPlaceOfPrelude(t *testing.T, source string) string {
	dir := t.TempDir()
	sourcePath := testserver.WriteFile(t, dir, "all.go", source)
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{preludePath: sourcePath}})
	noError(t, err)
	overlayPath := testserver.WriteFile(t, dir, "overlay.json", string(overlay))

	// Harmless errors fail the build too, so only its output tells.
	output, _ := exec.Command("go", "build", "-gcflags=-e", "-overlay", overlayPath, "./testdata").CombinedOutput()
	return string(output)
}

func TestLinksInTheDocsLeadToFilesAndHeadings(t *testing.T) {
	for path, text := range pages(t) {
		prose := fencedBlock.ReplaceAllString(text, "")
		for _, link := range localLink.FindAllStringSubmatch(prose, -1) {
			target, anchor := link[1], link[2]
			linked := path
			if target != "" {
				linked = filepath.Join(filepath.Dir(path), target)
			}
			if _, err := os.Stat(linked); err != nil {
				t.Errorf("%s: %v", path, err)
				continue
			}
			if anchor != "" && !slices.Contains(anchorsOf(readFile(t, linked)), anchor) {
				t.Errorf("%s: %s has no heading for #%s", path, linked, anchor)
			}
		}
	}
}

// anchorsOf returns the anchors that GitHub gives the headings of a page.
func anchorsOf(text string) []string {
	var anchors []string
	timesSeen := map[string]int{}
	prose := fencedBlock.ReplaceAllString(text, "")
	for _, heading := range headingLine.FindAllStringSubmatch(prose, -1) {
		words := notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), "")
		name := strings.ReplaceAll(words, " ", "-")
		anchor := name
		if timesSeen[name] > 0 {
			anchor = fmt.Sprintf("%s-%d", name, timesSeen[name])
		}
		timesSeen[name]++
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestAnchorsOfHeadings(t *testing.T) {
	page := "# A map of `rate.Limiter`s\n## 1. Cluster, Ring\n```sh\n# a comment\n```\n## [Redis](redis.md)\n### Redis\n"
	equal(t, "anchors", strings.Join(anchorsOf(page), " "), "a-map-of-ratelimiters 1-cluster-ring redis redis-1")
}
