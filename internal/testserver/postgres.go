//go:build unix

package testserver

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// Postgres starts a new PostgreSQL server, with settings such as "fsync=off". Kill
// stops it in immediate mode, which is a crash.
func Postgres(t T, settings ...string) *Process {
	t.Helper()
	dir := Dir(t)
	addr := FreeAddr(t)
	command := []string{"postgres", "-D", "data", "-h", "127.0.0.1", "-p", Port(addr), "-k", ""}
	for _, setting := range settings {
		command = append(command, "-c", setting)
	}

	p := newProcess(t, dir, addr, command)
	p.stopSignal = syscall.SIGQUIT
	p.ready = func() bool {
		return p.newCmd("pg_isready", "-h", "127.0.0.1", "-p", Port(addr), "-U", "postgres").Run() == nil
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		p.user = credentialOf(t, "postgres")
		must(t, os.Chown(dir, int(p.user.Uid), int(p.user.Gid)))
	}

	initdb := p.newCmd("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	output, err := initdb.CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}

	p.Start()
	return p
}

func credentialOf(t T, username string) *syscall.Credential {
	t.Helper()
	account, err := user.Lookup(username)
	must(t, err)
	uid, err := strconv.Atoi(account.Uid)
	must(t, err)
	gid, err := strconv.Atoi(account.Gid)
	must(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// PostgresURL returns the URL of the PostgreSQL server at addr.
func PostgresURL(addr string) string {
	return "postgres://postgres@" + addr + "/postgres?sslmode=disable"
}
