package admin

import (
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// keptViews bounds the memory that views take, since each can hold a whole form.
	keptViews = 100
	// viewLife keeps an old link from confirming a change that was proposed long ago.
	viewLife = time.Hour
)

// The sections of the page, by their IDs in page.html.
const (
	sectionTop = "top"
	sectionKey = "key"
	sectionIP  = "ip"
)

func sectionNamed(name string) string {
	if name == sectionKey || name == sectionIP {
		return name
	}
	return sectionTop
}

// A view is what a viewer asked for in a form. A random ID stands for it in the URL, where a
// key would end up in logs and in the browser's history.
type view struct {
	id      string
	keptAt  time.Time
	section string // where the answer or the error is shown
	form    form
	err     error

	// These are nil unless they were asked for.
	subject *subject // is looked up again each time that the view is shown
	change  *change
	pasted  *resolution
}

// views holds the latest views. Its zero value is ready, and it is safe for concurrent use.
type views struct {
	mu     sync.Mutex
	latest []*view
}

// keep gives a view its ID, unless it has one.
func (vs *views) keep(v *view) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if v.id != "" {
		return
	}
	v.id = rand.Text()
	v.keptAt = time.Now()
	if len(vs.latest) == keptViews {
		vs.latest = slices.Delete(vs.latest, 0, 1)
	}
	vs.latest = append(vs.latest, v)
}

var errViewGone = errors.New("this process no longer has that look-up, or another replica made it; look the key up again")

// requested returns the view with an ID. It is the plain page for "", and has an error if the
// ID is unknown.
func (vs *views) requested(id string) *view {
	if id == "" {
		return &view{section: sectionTop}
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	i := slices.IndexFunc(vs.latest, func(v *view) bool { return v.id == id })
	if i < 0 || time.Since(vs.latest[i].keptAt) > viewLife {
		return &view{section: sectionKey, err: errViewGone}
	}
	return vs.latest[i]
}
