package logstore

import (
	"slices"
	"sort"
)

// interval is the items [lo, hi) of a segment, counted from its first.
type interval struct{ lo, hi int64 }

// intervals is a set of items: sorted, with gaps between its intervals.
type intervals []interval

func (s intervals) count() (n int64) {
	for _, iv := range s {
		n += iv.hi - iv.lo
	}
	return n
}

func (s *intervals) add(iv interval) {
	if iv.lo >= iv.hi {
		return
	}
	i, j := s.touching(iv)
	if i < j {
		iv = interval{min(iv.lo, (*s)[i].lo), max(iv.hi, (*s)[j-1].hi)}
	}
	*s = slices.Replace(*s, i, j, iv)
}

// remove returns the part of iv that was in the set.
func (s *intervals) remove(iv interval) (removed intervals) {
	i, j := s.touching(iv)
	var kept intervals
	for _, old := range (*s)[i:j] {
		kept.add(interval{old.lo, min(old.hi, iv.lo)})
		removed.add(interval{max(old.lo, iv.lo), min(old.hi, iv.hi)})
		kept.add(interval{max(old.lo, iv.hi), old.hi})
	}
	*s = slices.Replace(*s, i, j, kept...)
	return removed
}

// without returns a new set of the items that are not in other.
func (s intervals) without(other intervals) (rest intervals) {
	for _, iv := range s {
		for _, o := range other {
			rest.add(interval{iv.lo, min(iv.hi, o.lo)})
			iv.lo = max(iv.lo, o.hi)
		}
		rest.add(iv)
	}
	return rest
}

// touching returns the indexes [i, j) of the intervals that overlap or adjoin iv.
func (s intervals) touching(iv interval) (i, j int) {
	i = sort.Search(len(s), func(i int) bool { return s[i].hi >= iv.lo })
	for j = i; j < len(s) && s[j].lo <= iv.hi; {
		j++
	}
	return i, j
}
