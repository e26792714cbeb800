package sqlitestore_test

import (
	"bufio"
	"context"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/sqlitestore"
)

const callersInAChild = 8

var isChild = flag.Bool("child", false, "run as a child process, with a driver, a DSN and a policy as arguments")

func TestMain(m *testing.M) {
	flag.Parse()
	if *isChild {
		runChild(flag.Arg(0), flag.Arg(1), flag.Arg(2))
		return
	}
	m.Run()
}

// runChild says that it is ready, and waits for a line of input. Then it spends the key "k"
// until it is refused, and prints a line for each request that is admitted.
func runChild(driverName, dsn, policy string) {
	ctx := context.Background()
	store := must(sqlitestore.New(ctx, must(sql.Open(driverName, dsn)), "app", patient, stopped))
	limiter := newLimiter(store, "quota = "+policy+" fail-closed")
	fmt.Println("ready")
	must(bufio.NewReader(os.Stdin).ReadString('\n'))

	var callers sync.WaitGroup
	for range callersInAChild {
		callers.Go(func() {
			for must(limiter.Allow(ctx, ratelimit.Check{Policy: "quota", Key: "k"})).Allowed {
				fmt.Println("admitted")
			}
		})
	}
	callers.Wait()
}

// A child is another process with a limiter on the file.
type child struct {
	cmd    *exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

func (f file) startChild(parameters, policy string) child {
	cmd := exec.CommandContext(f.t.Context(), os.Args[0], "-child", f.driverName, f.dsn(parameters), policy)
	cmd.Stderr = os.Stderr
	c := child{cmd: cmd, input: must(cmd.StdinPipe()), output: bufio.NewScanner(must(cmd.StdoutPipe()))}
	equal(f.t, "starting", cmd.Start(), nil)
	equal(f.t, "it is ready", c.output.Scan(), true)
	return c
}

func (c child) spend() { must(fmt.Fprintln(c.input)) }

// admissions counts them until there are that many, or the child ends.
func (c child) admissions(most int) int {
	n := 0
	for n < most && c.output.Scan() {
		n++
	}
	return n
}

// kill sends SIGKILL, and returns the admissions that hadn't been counted.
func (c child) kill(t *testing.T) int {
	equal(t, "killing", c.cmd.Process.Kill(), nil)
	rest := c.admissions(int(quota.Limit))
	mentions(t, c.cmd.Wait(), "signal: killed")
	return rest
}

func TestKillLosesNoAdmittedCharge(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		for _, parameters := range []string{wal, ""} {
			f := newFile(t, f.driverName)
			recorded := 0
			for _, beforeKill := range []int{1, 50, 300} {
				c := f.startChild(parameters, "1000000000/month")
				c.spend()
				admitted := c.admissions(beforeKill) + c.kill(t)

				db := f.open(parameters)
				charged := used(t, db, "k") - recorded
				recorded += charged
				// Each caller may have been charged for a request that it never heard of.
				if admitted < beforeKill || charged < admitted || charged > admitted+callersInAChild {
					t.Errorf("with %q, %d were admitted and %d charged", parameters, admitted, charged)
				}
				equal(t, "integrity", ask(t, db, "PRAGMA integrity_check"), "ok")
				equal(t, "closing, so that the next child finds the file unused", db.Close(), nil)
			}
		}
	})
}

func TestTwoProcessesShareOneQuota(t *testing.T) {
	const limit = 2000
	for _, parameters := range []string{wal, rollback} {
		byModernc := newFile(t, "sqlite")
		byMattn := file{t: t, driverName: "sqlite3", path: byModernc.path}
		policy := fmt.Sprint(limit, "/month")
		children := []child{byModernc.startChild(parameters, policy), byMattn.startChild(parameters, policy)}
		for _, c := range children {
			c.spend()
		}

		admitted := 0
		for _, c := range children {
			admitted += c.admissions(limit + 1)
			equal(t, "exit", c.cmd.Wait(), nil)
		}
		equal(t, "admitted", admitted, limit)
	}
}

// The new process of a deploy must get its turns while the old one is under full load.
func TestAProcessStartsBesideOneThatNeverPauses(t *testing.T) {
	onEachDriver(t, func(t *testing.T, f file) {
		const slowCommits = "_busy_timeout=5000&_journal_mode=WAL&_synchronous=FULL"
		old := f.startChild(slowCommits, "1000000000/month")
		old.spend()
		old.admissions(1)
		var reader sync.WaitGroup
		reader.Go(func() { old.admissions(int(quota.Limit)) })

		db := f.open(wal)
		store := newStore(t, db, sqlitestore.WithTimeout(2*time.Second))
		for range 20 {
			equal(t, "error", take(store, "new"), nil)
			time.Sleep(5 * time.Millisecond) // for the old process to take the lock back
		}
		equal(t, "used", used(t, db, "new"), 20)

		equal(t, "killing", old.cmd.Process.Kill(), nil)
		reader.Wait()
		mentions(t, old.cmd.Wait(), "signal: killed")
	})
}
