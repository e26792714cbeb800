// Package header sets several response headers with one allocation, or none.
//
// Headers cost more than the decision that they describe, and most of that is
// allocation: http.Header wants a slice for each name and a string for each value.
// A [Writer] cuts all of them from one block. This is the module's only use of unsafe.
package header

import (
	"net/http"
	"strconv"
	"unsafe"
)

// A Space has room for three numbers. Its zero value is ready for one [Writer], and
// it must never be used for another.
type Space struct {
	values [3]string
	text   [32]byte
}

// A mediumSpace also has room for what a refusal adds.
type mediumSpace struct {
	values [6]string
	text   [32]byte
}

// A largeSpace has room for every header that the middleware sets.
type largeSpace struct {
	values [11]string
	text   [160]byte
}

// A Writer sets headers from a block of memory, and allocates more if it runs out.
// Call one of its Open methods first. Names must be in canonical form.
type Writer struct {
	Header http.Header
	values []string // has room for the values still to be set
	text   []byte   // the value that is being built
}

// OpenSmall prepares to set three numbers, in space if that isn't nil.
func (w *Writer) OpenSmall(space *Space) {
	if space == nil {
		space = new(Space)
	}
	w.values = space.values[:0]
	w.text = space.text[:0]
}

// OpenMedium prepares to set three numbers and the headers of a refusal.
func (w *Writer) OpenMedium() {
	space := new(mediumSpace)
	w.values = space.values[:0]
	w.text = space.text[:0]
}

// OpenLarge prepares to set more than that.
func (w *Writer) OpenLarge() {
	space := new(largeSpace)
	w.values = space.values[:0]
	w.text = space.text[:0]
}

// Set sets a header.
func (w *Writer) Set(name, value string) {
	values := append(w.values, value)
	// The capacity is cut, so that a later Header.Add can't overwrite a neighbour.
	w.Header[name] = values[:1:1]
	w.values = values[1:]
}

// SetInt sets a header to a number.
func (w *Writer) SetInt(name string, n int64) {
	if 0 <= n && n < smallNumberCount {
		w.Set(name, smallNumber(n))
		return
	}
	w.SetText(name, strconv.AppendInt(w.Text(), n, 10))
}

// Text returns an empty buffer. Append a value to it, and pass the result to SetText.
func (w *Writer) Text() []byte { return w.text }

// SetText sets a header to text that was appended to [Writer.Text]. The caller must
// not use text afterwards.
func (w *Writer) SetText(name string, text []byte) {
	// This is sound because the buffer moves past these bytes and a block is never
	// reused, so nothing can write to them again.
	value := unsafe.String(unsafe.SliceData(text), len(text))
	w.text = text[len(text):]
	w.Set(name, value)
}
