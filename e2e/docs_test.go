package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

var (
	goBlock  = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	fileLink = regexp.MustCompile(`\]\(([^:#)]+)(#[^)]*)?\)`)

	// harmless matches the lines that the compiler may print. A snippet may leave a
	// variable or an import unused, and nothing else.
	harmless = regexp.MustCompile(`^#|^$|^go: downloading|declared and not used|imported( as \w+)? and not used`)
)

// preludePath has the imports and the variables that the docs take for granted.
const preludePath = "testdata/snippets.go"

// pages returns the text of each page of the docs, by its path.
func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"../*.md", "../docs/*.md"} {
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
		snippets = append(snippets, snippetsOf(path, text)...)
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

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	for path, text := range pages(t) {
		prose := goBlock.ReplaceAllString(text, "")
		for _, link := range fileLink.FindAllStringSubmatch(prose, -1) {
			linked := filepath.Join(filepath.Dir(path), link[1])
			if _, err := os.Stat(linked); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
