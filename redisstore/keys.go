package redisstore

import (
	"encoding/hex"
	"slices"

	"github.com/ratelimit/ratelimit/driver"
)

// A caller's key may be of any length. So Do replaces it with its tag, on the caller's own
// goroutine, and the rest of this package sees only tags in Op.Key.

// tagSize is the length of a tag: two hex digits for each byte of a digest.
const tagSize = 32

// tag returns the hex of the key's digest, which is part of the stored format.
func (s *Store) tag(key string) string {
	digest := driver.Digest(s.namespace, key)
	return string(hex.AppendEncode(make([]byte, 0, tagSize), digest[:]))
}

// digestOfTag is the batchers' Digest.
func digestOfTag(_, tag string) [16]byte {
	var digest [16]byte
	_, _ = hex.Decode(digest[:], []byte(tag)) // a tag is always valid
	return digest
}

// key returns "namespace:{tag}:policy", which is part of the stored format. The braces
// put one caller's policies in one slot.
func (s *Store) key(tag, policy string) string {
	return s.namespace + ":{" + tag + "}:" + policy
}

// appendTagged appends copies of the ops that have tags in place of their keys.
func (s *Store) appendTagged(tagged, ops []driver.Op) []driver.Op {
	var tag string
	for i, op := range ops {
		if i == 0 || op.Key != ops[i-1].Key {
			tag = s.tag(op.Key)
		}
		op.Key = tag
		tagged = append(tagged, op)
	}
	return tagged
}

// untag gives the caller's ops the answers that their tagged copies got.
func untag(ops, tagged []driver.Op) {
	for i, answered := range tagged {
		answered.Key = ops[i].Key
		ops[i] = answered
	}
}

// untagLateReply makes a LateError's Wait return ops with the caller's keys.
func untagLateReply(err error, ops []driver.Op) {
	late, isLate := asLate(err)
	if !isLate {
		return
	}
	kept := slices.Clone(ops) // the caller may use its own again
	waitForTagged := late.Wait
	late.Wait = func() ([]driver.Op, error) {
		tagged, err := waitForTagged()
		if err != nil {
			return nil, err
		}
		untag(kept, tagged)
		return kept, nil
	}
}
