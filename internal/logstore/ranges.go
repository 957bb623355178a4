package logstore

import (
	"slices"
	"sort"
)

// span is the items [lo, hi) of a segment, counted from its first.
type span struct{ lo, hi int64 }

// spans is a set of items: sorted, with gaps between its spans.
type spans []span

func (s spans) count() (n int64) {
	for _, sp := range s {
		n += sp.hi - sp.lo
	}
	return n
}

func (s *spans) add(sp span) {
	if sp.lo >= sp.hi {
		return
	}
	i, j := s.touching(sp)
	if i < j {
		sp = span{min(sp.lo, (*s)[i].lo), max(sp.hi, (*s)[j-1].hi)}
	}
	*s = slices.Replace(*s, i, j, sp)
}

// remove returns the part of sp that was in the set.
func (s *spans) remove(sp span) (removed spans) {
	i, j := s.touching(sp)
	var kept spans
	for _, old := range (*s)[i:j] {
		kept.add(span{old.lo, min(old.hi, sp.lo)})
		removed.add(span{max(old.lo, sp.lo), min(old.hi, sp.hi)})
		kept.add(span{max(old.lo, sp.hi), old.hi})
	}
	*s = slices.Replace(*s, i, j, kept...)
	return removed
}

// without returns a new set of the items that are not in other.
func (s spans) without(other spans) (rest spans) {
	for _, sp := range s {
		for _, o := range other {
			rest.add(span{sp.lo, min(sp.hi, o.lo)})
			sp.lo = max(sp.lo, o.hi)
		}
		rest.add(sp)
	}
	return rest
}

// touching returns the indexes [i, j) of the spans that overlap or adjoin sp.
func (s spans) touching(sp span) (i, j int) {
	i = sort.Search(len(s), func(i int) bool { return s[i].hi >= sp.lo })
	for j = i; j < len(s) && s[j].lo <= sp.hi; {
		j++
	}
	return i, j
}
