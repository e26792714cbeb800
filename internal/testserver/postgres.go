//go:build unix

package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// Postgres starts a new PostgreSQL server, with settings such as "fsync=off". Kill
// stops it in immediate mode, which is a crash.
//
// It offers TLS, with a certificate that nobody has signed. A role named "scram", if the
// test creates one, must use TLS and give its password.
func Postgres(t T, settings ...string) *Process {
	t.Helper()
	dir := Dir(t)
	addr := FreeAddr(t)
	command := []string{"postgres", "-D", "data", "-h", "127.0.0.1", "-p", Port(addr), "-k", "", "-c", "ssl=on"}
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

	certificate, key := selfSignedCertificate(t)
	p.writeDataFile("server.crt", certificate)
	p.writeDataFile("server.key", key)
	p.writeDataFile("pg_hba.conf", postgresAccess)

	p.Start()
	return p
}

const postgresAccess = `
hostssl all scram 127.0.0.1/32 scram-sha-256
host    all scram 127.0.0.1/32 reject
host    all all   127.0.0.1/32 trust
`

// writeDataFile writes a file in PostgreSQL's data folder, which only the server can read.
func (p *Process) writeDataFile(name, text string) {
	p.t.Helper()
	path := WriteFile(p.t, filepath.Join(p.dir, "data"), name, text)
	if p.user != nil {
		must(p.t, os.Chown(path, int(p.user.Uid), int(p.user.Gid)))
	}
}

// selfSignedCertificate returns a certificate and its key, in PEM.
func selfSignedCertificate(t T) (certificate, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	template := new(x509.Certificate)
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)

	certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER}))
	key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	return certificate, key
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
