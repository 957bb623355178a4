package otlpwire

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrIrregular says that a request has to be decoded to learn whether it is valid and what it
// means. It is not a refusal.
var ErrIrregular = errors.New("the request is not in the regular form")

// maxValueDepth is pdata's limit on values within values.
const maxValueDepth = 100

var (
	errCutShort = errors.New("a field is cut short, or its varint is too long")
	errWireType = errors.New("a field has the wrong wire type")
	errTag      = errors.New("a field has an invalid tag")
	errIDLength = errors.New("a trace id or a span id has the wrong length")
	errTooDeep  = fmt.Errorf("values are nested more than %d messages deep", maxValueDepth)
)

// Check reads every field of bytes that a client wrote, and returns the number of items.
//
//	nil           pdata would decode the request, and it is regular
//	ErrIrregular  only pdata can tell
//	other errors  pdata would refuse the request
//
// A regular request means the same to every decoder and to the rest of this package, in any order
// of its fields. These make a request irregular, and no usual encoder writes them:
//   - a field that pdata does not know and would drop, or the deprecated field 1000, which it moves;
//   - a singular field or a oneof that is set twice, which some decoders merge and others replace;
//   - numbers that are not packed, a padded tag, and a varint longer than its type allows.
//
// Every request for profiles is irregular. Check allocates only to describe a refusal.
func Check(s Signal, payload []byte) (items int, err error) {
	if s >= Profiles {
		return 0, ErrIrregular
	}
	var c checker
	err = c.message([...]messageType{Traces: tracesRequest, Metrics: metricsRequest, Logs: logsRequest}[s], payload, 0)
	switch {
	case err == nil && !c.irregular:
		return c.items, nil
	case err == nil, errors.Is(err, ErrIrregular):
		return 0, ErrIrregular
	default:
		return 0, fmt.Errorf("malformed %s request: %w", s, err)
	}
}

// checker goes on past what is irregular wherever it can, because refusing a request here costs
// no memory and refusing it in pdata may cost a hundred times its size.
type checker struct {
	items     int
	irregular bool
}

// message checks one message. depth counts the values around it.
func (c *checker) message(m messageType, msg []byte, depth int) error {
	if m.isValue() {
		if depth++; depth > maxValueDepth {
			return errTooDeep
		}
	} else if m.isItem() {
		c.items++
	}
	rules := &schema[m]
	var seen, twice uint16
	at := 0
	for at < len(msg) {
		start, rule := at, rules[msg[at]]
		if msg[at] >= longTags {
			if at++; at == len(msg) || msg[at] != 1 { // the tags from longTags to maxTag end in a 1
				rule = fieldRule{}
			}
		}
		if rule.kind == attributeField {
			if at += usualAttributes(msg[at:]); at > start {
				continue
			}
		}
		twice |= seen & rule.once
		seen |= rule.once

		switch rule.kind {
		case fixed64Field:
			at += 1 + 8
			continue
		case fixed32Field:
			at += 1 + 4
			continue
		case unknownField:
			size, err := c.otherField(rules, msg[start:])
			if err != nil {
				return err
			}
			at = start + size
			continue
		default:
		}

		// A varint follows, which is the value or its length.
		if at++; at == len(msg) {
			return errCutShort
		}
		n, size := uint64(msg[at]), 1
		if n >= 0x80 {
			if n, size = protowire.ConsumeVarint(msg[at:]); size < 0 {
				return varintError(msg[at:])
			}
			c.irregular = c.irregular || size > maxLengthSize && rule.kind != varintField
		}
		at += size
		if rule.kind == varintField {
			continue
		}
		if n > uint64(len(msg)-at) {
			return errCutShort
		}
		body := msg[at : at+int(n)]
		at += len(body)

		var err error
		switch {
		case rule.kind == bytesField:
		// Ids, an empty status and a short line of text are so common that a call for each would show.
		case rule.kind == spanIDField && n == 8, rule.kind == traceIDField && n == 16:
		case n == 0 && (rule.kind > messageField || rule.message == spanStatus):
		case m == logRecord && rule.message == anyValue && 2 <= n && n < 0x80 && body[0] == stringTag && uint64(body[1]) == n-2:
		case rule.kind <= messageField:
			err = c.message(rule.message, body, depth)
		default:
			err = checkScalars(rule.kind, body)
		}
		if err != nil {
			return err
		}
	}
	if at > len(msg) {
		return errCutShort
	}
	c.irregular = c.irregular || twice != 0
	return nil
}

// maxLengthSize is the longest that some decoders let the varint of a length be.
const maxLengthSize = 5

// The tags of an attribute's fields, and of its value's.
const keyTag, valueTag, stringTag, intTag = 1<<3 | 2, 2<<3 | 2, 1<<3 | 2, 3 << 3

// usualAttributes returns the size of the run of attributes that msg starts with, as far as each is
// a short key and a short string or a small number. Most of OTLP is such runs.
func usualAttributes(msg []byte) (size int) {
	for tag := msg[0]; size+8 <= len(msg) && msg[size] == tag; {
		// The attribute has two fields. pdata writes the value first, and other encoders the key.
		first, end := size+2, size+2+int(msg[size+1])
		second := first + 2 + int(msg[first+1])
		if msg[size+1] >= 0x80 || end > len(msg) || second+2 > end || second+2+int(msg[second+1]) != end {
			break
		}
		key, value := first, second
		if msg[first] == valueTag {
			key, value = second, first
		}
		valueSize := msg[value+1]
		if msg[key] != keyTag || msg[value] != valueTag || valueSize < 2 ||
			(msg[value+2] != stringTag || msg[value+3] != valueSize-2) && (msg[value+2] != intTag || valueSize != 2 || msg[value+3] >= 0x80) {
			break
		}
		size = end
	}
	return size
}

func checkScalars(kind fieldKind, body []byte) error {
	switch {
	case len(body) == 0:
	case kind == traceIDField && len(body) != 16, kind == spanIDField && len(body) != 8:
		return errIDLength
	case kind == packedFixed64Field && len(body)%8 != 0:
		return errCutShort
	case kind == packedVarintField:
		for len(body) > 0 {
			_, size := protowire.ConsumeVarint(body)
			if size < 0 {
				return varintError(body)
			}
			body = body[size:]
		}
	}
	return nil
}

// otherField returns the size of a field whose tag is not in its message's rules.
func (c *checker) otherField(rules *[maxTag]fieldRule, field []byte) (int, error) {
	c.irregular = true
	tag, tagSize := protowire.ConsumeVarint(field)
	if tagSize < 0 {
		return 0, varintError(field)
	}
	// pdata keeps the low 32 bits of a field's number.
	number, wireType := protowire.Number(tag>>3), protowire.Type(tag&7)
	if number <= 0 || wireType > protowire.Fixed32Type || wireType == protowire.EndGroupType {
		return 0, errTag
	}
	if first := protowire.EncodeTag(number, 0); first < maxTag {
		for _, rule := range rules[first : first+8] {
			unpacked := rule.kind == packedFixed64Field && wireType == protowire.Fixed64Type ||
				rule.kind == packedVarintField && wireType == protowire.VarintType
			if rule.kind != unknownField && rule.kind.wireType() != wireType && !unpacked {
				return 0, errWireType
			}
		}
	}
	if wireType == protowire.StartGroupType {
		return 0, ErrIrregular // pdata has rules of its own for groups
	}
	size := protowire.ConsumeFieldValue(number, wireType, field[tagSize:])
	if size < 0 {
		return 0, varintError(field[tagSize:])
	}
	return tagSize + size, nil
}

// varintError judges a value that protowire refuses. pdata takes a varint of ten bytes whatever
// the last one holds.
func varintError(value []byte) error {
	if _, size := protowire.ConsumeVarint(value); size < 0 && len(value) >= 10 && value[9] < 0x80 {
		return ErrIrregular
	}
	return errCutShort
}
