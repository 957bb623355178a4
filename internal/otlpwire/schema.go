package otlpwire

import "google.golang.org/protobuf/encoding/protowire"

// messageType names one of OTLP's messages. Those with the same fields share a name.
type messageType uint8

const (
	// pdata limits how deep these four nest.
	keyValue messageType = iota
	anyValue
	arrayValue
	keyValueList

	// These are items.
	span
	logRecord
	numberPoint
	histogramPoint
	exponentialPoint
	summaryPoint

	resource
	entityRef
	scope
	tracesRequest
	resourceSpans
	scopeSpans
	spanEvent
	spanLink
	spanStatus
	logsRequest
	resourceLogs
	scopeLogs
	metricsRequest
	resourceMetrics
	scopeMetrics
	metric
	gauge
	sum
	histogram
	exponentialHistogram
	summary
	buckets
	quantile
	exemplar
	messageTypes
)

func (m messageType) isValue() bool { return m <= keyValueList }
func (m messageType) isItem() bool  { return span <= m && m <= summaryPoint }

// fieldKind says how a field's value is checked.
type fieldKind uint8

const (
	unknownField fieldKind = iota
	varintField
	fixed64Field
	fixed32Field
	// The rest have a length.
	bytesField
	attributeField // a keyValue, which has a shortcut
	messageField
	traceIDField
	spanIDField
	packedFixed64Field
	packedVarintField
)

func (k fieldKind) wireType() protowire.Type {
	switch k {
	case varintField:
		return protowire.VarintType
	case fixed64Field:
		return protowire.Fixed64Type
	case fixed32Field:
		return protowire.Fixed32Type
	default:
		return protowire.BytesType
	}
}

// fieldRule describes one field of a message.
type fieldRule struct {
	kind    fieldKind
	message messageType // of a messageField or an attributeField
	// once is the field's bit in a set of those that a message has shown. The members of a oneof
	// share a bit, and a repeated field has none.
	once uint16
}

const (
	oneofBit = 1
	// ownBit stands for a bit that newSchema picks.
	ownBit = 1<<16 - 1
)

func one(m messageType) fieldRule      { return fieldRule{messageField, m, ownBit} }
func repeated(m messageType) fieldRule { return fieldRule{messageField, m, 0} }
func oneof(r fieldRule) fieldRule      { return fieldRule{r.kind, r.message, oneofBit} }

// schema has the fields that pdata decodes, by message and tag.
var schema = newSchema()

// longTags is the first tag that does not fit in one byte, and maxTag is beyond the last in use.
const longTags, maxTag = 0x80, 0x100

func newSchema() *[messageTypes][maxTag]fieldRule {
	var (
		varint     = fieldRule{kind: varintField, once: ownBit}
		fixed64    = fieldRule{kind: fixed64Field, once: ownBit}
		fixed32    = fieldRule{kind: fixed32Field, once: ownBit}
		text       = fieldRule{kind: bytesField, once: ownBit}
		texts      = fieldRule{kind: bytesField}
		traceID    = fieldRule{kind: traceIDField, once: ownBit}
		spanID     = fieldRule{kind: spanIDField, once: ownBit}
		fixed64s   = fieldRule{kind: packedFixed64Field, once: ownBit}
		varints    = fieldRule{kind: packedVarintField, once: ownBit}
		attributes = fieldRule{kind: attributeField, message: keyValue}
	)
	// The numbers are those of opentelemetry-proto.
	messages := [messageTypes]map[protowire.Number]fieldRule{
		keyValue: {1: text, 2: one(anyValue), 3: varint},
		anyValue: {
			1: oneof(text), 2: oneof(varint), 3: oneof(varint), 4: oneof(fixed64),
			5: oneof(one(arrayValue)), 6: oneof(one(keyValueList)), 7: oneof(text), 8: oneof(varint),
		},
		arrayValue:   {1: repeated(anyValue)},
		keyValueList: {1: repeated(keyValue)},
		resource:     {1: attributes, 2: varint, 3: repeated(entityRef)},
		entityRef:    {1: text, 2: text, 3: texts, 4: texts},
		scope:        {1: text, 2: text, 3: attributes, 4: varint},

		tracesRequest: {1: repeated(resourceSpans)},
		resourceSpans: {1: one(resource), 2: repeated(scopeSpans), 3: text},
		scopeSpans:    {1: one(scope), 2: repeated(span), 3: text},
		span: {
			1: traceID, 2: spanID, 3: text, 4: spanID, 5: text, 6: varint, 7: fixed64, 8: fixed64, 9: attributes, 10: varint,
			11: repeated(spanEvent), 12: varint, 13: repeated(spanLink), 14: varint, 15: one(spanStatus), 16: fixed32,
		},
		spanEvent:  {1: fixed64, 2: text, 3: attributes, 4: varint},
		spanLink:   {1: traceID, 2: spanID, 3: text, 4: attributes, 5: varint, 6: fixed32},
		spanStatus: {2: text, 3: varint},

		logsRequest:  {1: repeated(resourceLogs)},
		resourceLogs: {1: one(resource), 2: repeated(scopeLogs), 3: text},
		scopeLogs:    {1: one(scope), 2: repeated(logRecord), 3: text},
		logRecord: {
			1: fixed64, 2: varint, 3: text, 5: one(anyValue), 6: attributes, 7: varint, 8: fixed32,
			9: traceID, 10: spanID, 11: fixed64, 12: text,
		},

		metricsRequest:  {1: repeated(resourceMetrics)},
		resourceMetrics: {1: one(resource), 2: repeated(scopeMetrics), 3: text},
		scopeMetrics:    {1: one(scope), 2: repeated(metric), 3: text},
		metric: {
			1: text, 2: text, 3: text, 5: oneof(one(gauge)), 7: oneof(one(sum)), 9: oneof(one(histogram)),
			10: oneof(one(exponentialHistogram)), 11: oneof(one(summary)), 12: attributes,
		},
		gauge:                {1: repeated(numberPoint)},
		sum:                  {1: repeated(numberPoint), 2: varint, 3: varint},
		histogram:            {1: repeated(histogramPoint), 2: varint},
		exponentialHistogram: {1: repeated(exponentialPoint), 2: varint},
		summary:              {1: repeated(summaryPoint)},
		numberPoint: {
			2: fixed64, 3: fixed64, 4: oneof(fixed64), 5: repeated(exemplar), 6: oneof(fixed64), 7: attributes, 8: varint,
		},
		histogramPoint: {
			2: fixed64, 3: fixed64, 4: fixed64, 5: fixed64, 6: fixed64s, 7: fixed64s, 8: repeated(exemplar),
			9: attributes, 10: varint, 11: fixed64, 12: fixed64,
		},
		exponentialPoint: {
			1: attributes, 2: fixed64, 3: fixed64, 4: fixed64, 5: fixed64, 6: varint, 7: fixed64, 8: one(buckets),
			9: one(buckets), 10: varint, 11: repeated(exemplar), 12: fixed64, 13: fixed64, 14: fixed64,
		},
		summaryPoint: {2: fixed64, 3: fixed64, 4: fixed64, 5: fixed64, 6: repeated(quantile), 7: attributes, 8: varint},
		buckets:      {1: varint, 2: varints},
		quantile:     {1: fixed64, 2: fixed64},
		exemplar:     {2: fixed64, 3: oneof(fixed64), 4: spanID, 5: traceID, 6: oneof(fixed64), 7: attributes},
	}

	var byTag [messageTypes][maxTag]fieldRule
	for m, fields := range messages {
		bit := uint16(oneofBit)
		for number, rule := range fields {
			if rule.once == ownBit {
				bit <<= 1
				rule.once = bit
			}
			byTag[m][protowire.EncodeTag(number, rule.kind.wireType())] = rule
		}
	}
	return &byTag
}
