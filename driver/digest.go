package driver

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// Digest returns the first 128 bits of the SHA-256 of the parts, with a NUL between
// them. A store saves it in place of a key, which may be a secret and of any length.
//
// Only the last part may hold a NUL itself, or different parts could share a digest.
// So put the key last.
func Digest(parts ...string) [16]byte {
	// Digests are part of the stored format: the same parts must always give the same one.
	hash := sha256.New()
	// The text passes through a small buffer, so that a long key is never copied whole.
	buffer := make([]byte, 0, 512)
	for i, part := range parts {
		if i > 0 {
			buffer = append(buffer, 0)
		}
		for len(buffer)+len(part) >= cap(buffer) {
			room := cap(buffer) - len(buffer)
			hash.Write(append(buffer, part[:room]...))
			buffer = buffer[:0]
			part = part[room:]
		}
		buffer = append(buffer, part...)
	}
	hash.Write(buffer)
	return [16]byte(hash.Sum(buffer[:0]))
}

const maxNamespaceLength = 128

// CheckNamespace returns an error unless namespace is 1 to 128 printable ASCII
// characters with no braces. A namespace keeps apart the services that share a server,
// and one that passes is safe as a part of a [Digest].
func CheckNamespace(namespace string) error {
	if namespace == "" || len(namespace) > maxNamespaceLength || strings.ContainsFunc(namespace, barredInNamespace) {
		return fmt.Errorf(
			"namespace %.*q: pass your service's name, in 1 to %d printable ASCII characters with no braces",
			maxNamespaceLength, namespace, maxNamespaceLength)
	}
	return nil
}

func barredInNamespace(r rune) bool {
	printable := ' ' <= r && r <= '~'
	brace := r == '{' || r == '}' // braces in a key would choose its Redis slot
	return !printable || brace
}
