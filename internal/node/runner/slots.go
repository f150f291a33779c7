package runner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// slots is the line of Turns that could run, in the order in which they joined it. The first few
// hold a slot. Only one Turn of each Session stands in line, so no Session starves another.
type slots struct {
	capacity int
	line     []types.NamespacedName
	// urgent have waited their turn before: children, and parents that come back from them.
	urgent map[types.NamespacedName]bool
}

// join puts the Turn in line, unless it is there, and reports whether it holds a slot.
func (s *slots) join(turn types.NamespacedName, urgent bool) bool {
	place := slices.Index(s.line, turn)
	if place < 0 {
		for place = len(s.line); urgent && place > s.capacity && !s.urgent[s.line[place-1]]; {
			place--
		}
		if s.line = slices.Insert(s.line, place, turn); urgent {
			s.urgent[turn] = true
		}
	}
	return place < s.capacity
}

// leave takes the Turn out of line, and returns the one that gets its slot, if any does.
func (s *slots) leave(turn types.NamespacedName) (heir types.NamespacedName, found bool) {
	place := slices.Index(s.line, turn)
	if place < 0 {
		return heir, false
	}
	delete(s.urgent, turn)
	s.line = slices.Delete(s.line, place, place+1)
	if place >= s.capacity || len(s.line) < s.capacity {
		return heir, false
	}
	return s.line[s.capacity-1], true
}
