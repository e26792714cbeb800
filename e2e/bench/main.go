// Bench times this library beside its peers and prints the ratios as Markdown.
// docs/benchmarks.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
)

var (
	only    = flag.String("run", "", "time only the rows whose \"table: row\" matches this `regexp`")
	rounds  = flag.Int("rounds", 7, "how often each contender is timed")
	profile = flag.String("cpuprofile", "", "time only this library, and write a CPU profile to `file`")
)

const million = 1_000_000

var background = context.Background()

// A table is a group of rows under one heading.
type table struct {
	name string
	// rows may start servers, which last until the table has been printed.
	rows func(servers *round) []row
}

var tables = []table{
	{name: "Middleware", rows: middlewareRows},
	{name: "Allow", rows: allowRows},
	{name: "Features", rows: featureRows},
	{name: "Methods", rows: methodRows},
	{name: "Redis", rows: redisRows},
	{name: "Redis's CPU", rows: redisCPURows},
	{name: "Redis 1 ms away", rows: distantRedisRows},
	{name: "Redis Cluster, one node", rows: clusterRows},
	{name: "PostgreSQL", rows: postgresRows},
	{name: "SQLite", rows: sqliteRows},
}

func main() {
	flag.Parse()
	selected := regexp.MustCompile(*only)
	if *profile != "" {
		file := must(os.Create(*profile))
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("%s %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, t := range tables {
		t.print(selected)
	}
	if selected.MatchString("Memory") {
		printMemory()
	}
}

// print times and prints the selected rows. If there are none, it prints no heading either.
func (t table) print(selected *regexp.Regexp) {
	var servers round
	defer servers.end()

	headingPrinted := false
	for _, r := range t.rows(&servers) {
		if !selected.MatchString(t.name + ": " + r.name) {
			continue
		}
		line := r.compare()
		if !headingPrinted {
			fmt.Printf("\n| %s | ns | Allocations | Ratio | Peers, ns |\n|---|--:|--:|--:|---|\n", t.name)
			headingPrinted = true
		}
		fmt.Println(line)
	}
}

// check panics, and doesn't exit, so that deferred calls stop the servers.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
