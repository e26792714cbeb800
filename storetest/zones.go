package storetest

import (
	"encoding/binary"
	"slices"
	"time"
)

// These zones are made from their rules. So the suite needs no zone files, and its dates
// stay right when a country changes its law.
var (
	// paris goes from 02:00 to 03:00 on the last Sunday of March, and from 03:00 to 02:00 on
	// that of October.
	paris = zoneOf("Paris", "CET-1CEST,M3.5.0,M10.5.0/3")

	// havana skips midnight on the second Sunday of March, and shows it twice on the first
	// Sunday of November.
	havana = zoneOf("Havana", "CST5CDT,M3.2.0/0,M11.1.0/1")

	// lordHowe goes back by half an hour at 02:00 on the first Sunday of April.
	lordHowe = zoneOf("Lord Howe", "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0")

	// hurried skips midnight on 1 February and shows it twice on the 9th, which is soon enough
	// after start for a random sequence to see both.
	hurried = zoneOf("Hurried", "AAA3BBB,J32/0,J40/1")

	kolkata = time.FixedZone("Kolkata", 5*3600+1800)
)

// zoneOf returns the zone that has always followed a rule, in the form of POSIX's TZ variable.
// Package time reads that only at the end of a zone file, so this makes an otherwise empty one.
func zoneOf(name, rule string) *time.Location {
	const magicAndVersion = "TZif2"
	const reservedBytes = 15
	block := append([]byte(magicAndVersion), make([]byte, reservedBytes)...)

	// There are no indicators, leap seconds or changes. There is one offset, and one byte of names.
	for _, count := range []uint32{0, 0, 0, 0, 1, 1} {
		block = binary.BigEndian.AppendUint32(block, count)
	}
	const offsetAndNameBytes = 7
	block = append(block, make([]byte, offsetAndNameBytes)...)

	// A file has a block for 32-bit times, and another for 64-bit ones.
	zone, err := time.LoadLocationFromTZData(name, slices.Concat(block, block, []byte("\n"+rule+"\n")))
	if err != nil {
		panic(err)
	}
	return zone
}
