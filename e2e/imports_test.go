package e2e

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const rootInternal = "github.com/ratelimit/ratelimit/internal"

// Users can upgrade the root module alone. If another published module imported the
// root's internal packages, any change to those could break its older releases.
func TestPublishedModulesImportNothingInternalToTheRoot(t *testing.T) {
	modules := publishedModules(t)
	if len(modules) == 0 {
		t.Fatal("go.work lists no published module")
	}

	for _, module := range modules {
		files := sourceFiles(t, filepath.Join("..", module))
		if len(files) == 0 {
			t.Errorf("%s has no source files", module)
		}
		for _, file := range files {
			for _, imported := range importsOf(t, file) {
				if imported == rootInternal || strings.HasPrefix(imported, rootInternal+"/") {
					t.Errorf("%s imports %s", file, imported)
				}
			}
		}
	}
}

// publishedModules returns the folder of each module in go.work, apart from the root,
// e2e and the examples.
func publishedModules(t *testing.T) []string {
	output, err := exec.Command("go", "work", "edit", "-json", "../go.work").Output()
	noError(t, err)
	var workspace struct {
		Use []struct{ DiskPath string }
	}
	noError(t, json.Unmarshal(output, &workspace))

	var dirs []string
	for _, use := range workspace.Use {
		dir := path.Clean(use.DiskPath)
		if dir == "." || dir == "e2e" || strings.HasPrefix(dir, "examples/") {
			continue
		}
		dirs = append(dirs, dir)
	}
	return dirs
}

// sourceFiles returns the Go files under dir that aren't tests, whatever their build tags.
func sourceFiles(t *testing.T, dir string) []string {
	var files []string
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go") {
			files = append(files, file)
		}
		return nil
	})
	noError(t, err)
	return files
}

func importsOf(t *testing.T, file string) []string {
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
	noError(t, err)

	var imports []string
	for _, spec := range parsed.Imports {
		imported, err := strconv.Unquote(spec.Path.Value)
		noError(t, err)
		imports = append(imports, imported)
	}
	return imports
}
