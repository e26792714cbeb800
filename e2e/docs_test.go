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
	// A snippet may leave a variable or an import unused, and nothing else.
	harmless = regexp.MustCompile(`^#|^$|declared and not used|imported( as \w+)? and not used`)
)

func pages(t *testing.T) map[string]string {
	top, err := filepath.Glob("../*.md")
	noError(t, err)
	docs, err := filepath.Glob("../docs/*.md")
	noError(t, err)
	texts := map[string]string{}
	for _, path := range append(top, docs...) {
		text, err := os.ReadFile(path)
		noError(t, err)
		texts[path] = string(text)
	}
	return texts
}

// Each block is compiled after testdata/snippets.go, which has the imports and the
// variables that the docs take for granted.
func TestCodeInTheDocsCompiles(t *testing.T) {
	prelude, err := os.ReadFile("testdata/snippets.go")
	noError(t, err)
	source, blocks := string(prelude), 0
	for path, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			code := fmt.Sprintf("\n//line %s:%d\n%s", path, 1+strings.Count(text[:at[2]], "\n"), text[at[2]:at[3]])
			if !strings.HasPrefix(text[at[2]:], "func ") {
				code = "\nfunc _() {" + code + "}\n"
			}
			source += code
			blocks++
		}
	}
	equal(t, "there are blocks", blocks > 0, true)

	dir := t.TempDir()
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{"testdata/snippets.go": testserver.WriteFile(t, dir, "all.go", source)}})
	noError(t, err)
	output, _ := exec.Command("go", "build", "-gcflags=-e", "-overlay", testserver.WriteFile(t, dir, "overlay.json", string(overlay)), "./testdata").CombinedOutput()
	for line := range strings.SplitSeq(string(output), "\n") {
		if !harmless.MatchString(line) && !strings.HasPrefix(line, "go: downloading") {
			t.Error(line)
		}
	}
}

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	for path, text := range pages(t) {
		for _, link := range fileLink.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
