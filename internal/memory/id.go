package memory

import "hash/maphash"

// An ID names one state within this process. It is a hash of a rule's name and a key.
// The hash is seeded, so clients can't choose keys that collide.
//
// Its low byte depends on the key alone. That byte chooses the shard, so one lock
// covers all the policies of one key.
type ID uint64

// A NameHash is the part of an ID that comes from the rule's name.
type NameHash uint64

// A KeyHash is the part of an ID that comes from the key.
type KeyHash uint64

var (
	nameSeed = maphash.MakeSeed()
	keySeed  = maphash.MakeSeed()
)

// HashName hashes a rule's name.
func HashName(name string) NameHash {
	return NameHash(maphash.String(nameSeed, name) &^ 0xff)
}

// HashKey hashes a key.
func HashKey(key string) KeyHash {
	return KeyHash(maphash.String(keySeed, key))
}

// IDOf returns the ID of a key's state under a name.
func IDOf(name NameHash, key KeyHash) ID {
	return ID(name) ^ ID(key)
}
