package telemetry

// Source yields requests until it returns false. It is not safe for concurrent use.
type Source func() (Request, bool)

// Once yields each request once.
func Once(requests ...Request) Source {
	return func() (Request, bool) {
		if len(requests) == 0 {
			return Request{}, false
		}
		next := requests[0]
		requests = requests[1:]
		return next, true
	}
}

// Cycle yields the requests again and again, which costs nothing but repeats their ids.
func Cycle(requests []Request) Source {
	turn := -1
	return func() (Request, bool) {
		turn++
		return requests[turn%len(requests)], true
	}
}

// Interleave takes from the sources in turn, until one of them ends.
func Interleave(sources ...Source) Source {
	turn := -1
	return func() (Request, bool) {
		turn++
		return sources[turn%len(sources)]()
	}
}

// Cut regroups a source of one signal into requests of n items each; only the last may be smaller.
// Items keep their order and their ids. If n is 0, requests stay whole.
func (s Source) Cut(n int) Source {
	if n == 0 {
		return s
	}
	var (
		signal  Signal
		pending []item
	)
	return func() (Request, bool) {
		for len(pending) < n {
			whole, ok := s()
			if !ok {
				break
			}
			signal = whole.Signal
			must(walk(signal, whole.Body, func(it item) { pending = append(pending, it) }))
		}
		if len(pending) == 0 {
			return Request{}, false
		}
		piece := pending[:min(n, len(pending))]
		pending = pending[len(piece):]
		ids := make([]ID, len(piece))
		for i, it := range piece {
			ids[i] = it.id
		}
		return Request{Signal: signal, Body: assemble(piece), IDs: ids}, true
	}
}

// Items ends the source with the request that brings it to n items.
func (s Source) Items(n int) Source {
	return s.limit(int64(n), func(r Request) int { return len(r.IDs) })
}

// Bytes ends the source with the request that brings it to n encoded bytes.
func (s Source) Bytes(n int64) Source {
	return s.limit(n, func(r Request) int { return len(r.Body) })
}

func (s Source) limit(left int64, size func(Request) int) Source {
	return func() (Request, bool) {
		if left <= 0 {
			return Request{}, false
		}
		next, ok := s()
		left -= int64(size(next))
		return next, ok
	}
}

// Collect gathers all the requests of a source that ends.
func (s Source) Collect() []Request {
	var requests []Request
	for next, ok := s(); ok; next, ok = s() {
		requests = append(requests, next)
	}
	return requests
}

// must is for errors on bytes that this package has itself encoded or checked.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
