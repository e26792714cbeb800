package e2e

import (
	"fmt"
	"go/format"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

// TestTutorial does what each block of the page says, in order. A block that it doesn't
// understand fails the test, so none can go untried.
func TestTutorial(t *testing.T) {
	reader := &tutorialReader{
		t:           t,
		dir:         t.TempDir(),
		serviceAddr: testserver.FreeAddr(t),
		statusAddr:  testserver.FreeAddr(t),
		files:       map[string]string{},
	}
	freePorts := strings.NewReplacer("127.0.0.1:8080", reader.serviceAddr, "127.0.0.1:9090", reader.statusAddr)
	blocks := tutorialBlocks(freePorts.Replace(readFile(t, tutorialPath)))

	for _, block := range blocks {
		reader.line = block.line
		switch block.language {
		case "sh":
			reader.useFirstTerminal(block.text)
		case "console":
			reader.useSecondTerminal(block.text)
		default:
			reader.edit(block)
		}
	}
	equal(t, "commands were run", reader.commandsRun > 0, true)
	equal(t, "every edit was built", reader.hasUnbuiltEdit, false)
}

// A tutorialReader follows the page, in a folder that starts empty.
type tutorialReader struct {
	t                       *testing.T
	dir                     string
	serviceAddr, statusAddr string

	line           int               // where the current block starts
	files          map[string]string // the text of each file, by its name
	hasUnbuiltEdit bool
	service        *testserver.Process // nil until the first start
	commandsRun    int
}

func (r *tutorialReader) fatalf(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s:%d: %s", tutorialPath, r.line, fmt.Sprintf(format, args...))
}

// edit puts a block where its caption says.
func (r *tutorialReader) edit(block tutorialBlock) {
	create := createCaption.FindStringSubmatch(block.caption)
	replace := replaceCaption.FindStringSubmatch(block.caption)
	insert := insertCaption.FindStringSubmatch(block.caption)
	switch {
	case create != nil && r.files[create[1]] == "":
		r.save(create[1], block.text)
	case replace != nil && r.files[replace[1]] != "":
		r.save(replace[1], block.text)
	case insert != nil:
		r.insertBelow(insert[1], insert[2], block.text)
	default:
		r.fatalf("%q doesn't create a new file, replace an old one or add to one", block.caption)
	}
}

func (r *tutorialReader) insertBelow(name, lineStart, text string) {
	lines := slices.Collect(strings.Lines(r.files[name]))
	isMeant := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), lineStart) }
	i := slices.IndexFunc(lines, isMeant)
	if i < 0 || slices.ContainsFunc(lines[i+1:], isMeant) {
		r.fatalf("%s must have exactly one line that starts with %q", name, lineStart)
	}
	r.save(name, strings.Join(slices.Insert(lines, i+1, text), ""))
}

func (r *tutorialReader) save(name, text string) {
	if filepath.Ext(name) == ".go" {
		formatted, err := format.Source([]byte(text))
		if err != nil {
			r.fatalf("%s: %v", name, err)
		}
		if string(formatted) != text {
			r.fatalf("gofmt would change %s", name)
		}
		r.hasUnbuiltEdit = true
	}
	r.files[name] = text
	testserver.WriteFile(r.t, r.dir, name, text)
}

// useFirstTerminal runs the commands that start the service.
func (r *tutorialReader) useFirstTerminal(text string) {
	for line := range strings.Lines(text) {
		// These would download modules. The service is built with those of e2e instead.
		if strings.HasPrefix(line, "go mod ") {
			continue
		}
		variables, isStart := strings.CutSuffix(line, "go run .\n")
		if !isStart {
			r.fatalf(`%q is neither "go mod" nor "go run ."`, line)
		}
		r.restart(strings.Fields(variables))
	}
}

// restart stands for Ctrl-C and "go run .". Killing a real "go run" would leave its program running.
func (r *tutorialReader) restart(variables []string) {
	if r.service != nil {
		r.service.Kill()
	}
	command := slices.Concat([]string{"env", "-i", "GORACE=halt_on_error=1"}, variables, []string{r.build()})
	r.service = testserver.Start(r.t, r.dir, r.serviceAddr, command...)

	servesStatus := func(text string) bool { return strings.Contains(text, r.statusAddr) }
	if slices.ContainsFunc(slices.Collect(maps.Values(r.files)), servesStatus) {
		testserver.Eventually(r.t, 30*time.Second, "the status page listens", func() bool {
			conn, err := net.Dial("tcp", r.statusAddr)
			return err == nil && conn.Close() == nil
		})
	}
}

// build returns the path of the program. Files that are named to "go build" take their imports
// from the current module, wherever they are.
func (r *tutorialReader) build() string {
	sources, err := filepath.Glob(filepath.Join(r.dir, "*.go"))
	noError(r.t, err)
	program := filepath.Join(r.dir, "hello")
	args := append([]string{"build", "-race", "-o", program}, sources...)
	output, err := exec.Command("go", args...).CombinedOutput()
	if err != nil {
		r.fatalf("%v\n%s", err, output)
	}
	r.hasUnbuiltEdit = false
	return program
}

// useSecondTerminal runs each command of a block, and compares its output with the page's.
func (r *tutorialReader) useSecondTerminal(text string) {
	if r.service == nil {
		r.fatalf("the page hasn't started the service yet")
	}
	for _, shown := range shownCommands(r.t, text) {
		cmd := exec.Command("sh", "-c", shown.command)
		cmd.Dir = r.dir
		// Leaving out the rest keeps curl away from the user's own proxy.
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir}
		output, err := cmd.CombinedOutput()
		if err != nil || string(output) != shown.output {
			r.fatalf("$ %sprinted, with error %v:\n%s\nThe page shows:\n%s\nThe service logged:\n%s",
				shown.command, err, output, shown.output, r.service.Output())
		}
		r.commandsRun++
	}
}
