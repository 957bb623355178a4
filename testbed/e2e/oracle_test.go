package e2e

import (
	stdbytes "bytes"
	"compress/zlib"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/certificate"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// field returns a length-delimited field.
func field(number protowire.Number, content ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(content...))
}

// generated returns a request of n items. One for profiles has n samples and a dictionary.
func generated(signal telemetry.Signal, n int, salt uint64) []byte {
	if signal == profiles {
		samples := slices.Repeat(field(2), n)
		return slices.Concat(field(1, field(2, field(2, samples))), field(2, field(5), field(5, []byte(strconv.FormatUint(salt, 10)))))
	}
	request, _ := telemetry.Generator{Seed: *seed<<32 + salt}.Source(signal).Cut(n)()
	return request.Body
}

func encode(encoding string, body []byte) []byte {
	var out stdbytes.Buffer
	stream := func(w io.WriteCloser) []byte {
		_, _ = w.Write(body)
		_ = w.Close()
		return out.Bytes()
	}
	switch encoding {
	case "gzip", "zstd":
		request, _ := telemetry.Once(telemetry.Request{Body: body}).Compress(encoding)()
		return request.Compressed
	case "snappy", "x-snappy-framed":
		return stream(snappy.NewBufferedWriter(&out))
	case "zlib", "deflate":
		return stream(zlib.NewWriter(&out))
	case "lz4": // a frame of one stored block
		return slices.Concat(protowire.AppendFixed32([]byte("\x04\x22\x4d\x18\x60\x70\x73"), uint32(len(body))|1<<31), body, make([]byte, 4))
	default:
		return body
	}
}

// mutate changes one field at a random depth, as another encoder or a faulty one might, and keeps the lengths around it right.
func mutate(random *rand.Rand, message []byte) []byte {
	var fields [][]byte
	for rest := message; len(rest) > 0; {
		_, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			return message[:len(message)-1]
		}
		fields, rest = append(fields, rest[:size]), rest[size:]
	}
	if len(fields) == 0 {
		return []byte{byte(random.Uint32())}
	}
	i := random.IntN(len(fields))
	number, wireType, tagSize := protowire.ConsumeTag(fields[i])
	value := fields[i][tagSize:]
	if content, _ := protowire.ConsumeBytes(value); wireType == protowire.BytesType && random.IntN(6) > 0 {
		fields[i] = field(number, mutate(random, content))
		return slices.Concat(fields...)
	}
	switch random.IntN(7) {
	case 0:
		random.Shuffle(len(fields), func(a, b int) { fields[a], fields[b] = fields[b], fields[a] })
	case 1:
		fields = append(fields, fields[i])
	case 2:
		fields[i] = nil
	case 3: // as another field, or another member of its oneof
		fields = append(fields, append(protowire.AppendTag(nil, protowire.Number(1+random.IntN(17)), wireType), value...))
	case 4:
		fields[i] = append(protowire.AppendTag(nil, 1000, wireType), value...)
	case 5:
		fields[i] = slices.Concat([]byte{fields[i][0] | 0x80, 0}, value)
	default:
		fields[i] = slices.Clone(fields[i])
		fields[i][random.IntN(len(fields[i]))] ^= 1 << random.IntN(8)
	}
	return slices.Concat(fields...)
}

func TestRelayAgreesWithStockReceiverOnMutations(t *testing.T) {
	parallel(t)
	ws := newTwins(t, twinSetup{})
	random := rand.New(rand.NewPCG(*seed, 0))
	verdicts := map[bool]int{}
	for round := range sized(150, 20_000) {
		signal := telemetry.Signals[round%3]
		valid := generated(signal, []int{1, 3, 10, 10, 300}[round%5], uint64(round))
		for mutations := range 4 {
			p := probe{signal: signal, body: valid, encoding: []string{"", "", "gzip"}[random.IntN(3)]}
			for range mutations {
				p.body = mutate(random, p.body)
			}
			p.body = encode(p.encoding, p.body)
			verdicts[ws.ask("a mutation", []backend.Protocol{backend.GRPC, backend.HTTP}[random.IntN(2)], p).ok()]++
		}
	}
	ws.finish()
	t.Logf("both took %d requests and refused %d; %d distinct items arrived", verdicts[true], verdicts[false], len(ws.stock.arrived))
	assert.Greater(t, verdicts[false], verdicts[true]/20)
}

func TestRelayAgreesWithStockReceiverOnFormats(t *testing.T) {
	parallel(t)
	ws := newTwins(t, twinSetup{grpc: settings{"max_recv_msg_size_mib": "1"}, http: settings{"max_request_body_size": "1048576"}})
	const logs = telemetry.Logs
	valid := generated(logs, 300, 0)

	for _, signal := range ws.stock.Signals {
		body := generated(signal, 5, 1)
		ws.askBoth("protobuf", true, probe{signal: signal, body: body})
		ws.askBoth("no body", true, probe{signal: signal})
		ws.askBoth("no items", true, probe{signal: signal, body: field(1, field(2))})
		ws.askBoth("cut short", false, probe{signal: signal, body: body[:len(body)-1]})
		for text, accepted := range map[string]bool{asJSON(t, signal, body): true, "{}": true, "": false, `{"resource`: false} {
			a := ws.ask("JSON", backend.HTTP, probe{signal: signal, body: []byte(text), contentType: "application/json; charset=utf-8"})
			assert.Equal(t, accepted, a.ok(), text)
		}
	}
	// The one known difference: the stock receiver answers 500, because it cannot encode an error that quotes such bytes.
	notUTF8 := probe{signal: logs, body: []byte("{\"\xff"), contentType: "application/json"}
	assert.Equal(t, http.StatusBadRequest, ws.relay.ask(backend.HTTP, notUTF8).httpStatus)

	ws.askBoth("field 1000", true, probe{signal: logs, body: field(1, field(1000, field(2, field(12, []byte("deprecated")))))})
	ws.askBoth("a later version of profiles", false,
		probe{signal: profiles, body: generated(profiles, 1, 2), headers: map[string]string{"otlp-profiles-development-version": "2"}})
	ws.askBoth("an index beyond the dictionary", false, probe{signal: profiles, body: field(1, field(1, field(1, []byte{3 << 3, 9})))})
	for depth, accepted := range map[int]bool{49: true, 50: false, 5000: false} {
		var value []byte
		for range depth {
			value = field(5, field(1, value))
		}
		ws.askBoth("nested values", accepted, probe{signal: logs, body: field(1, field(2, field(2, field(5, value))))})
	}

	// ofSize returns a valid request of an exact size, at which each length takes three bytes.
	ofSize := func(size int) []byte { return field(1, field(2, field(2, field(12, make([]byte, size-4*4))))) }
	for _, encoding := range []string{"", "gzip", "zstd", "snappy"} {
		body := encode(encoding, valid)
		ws.askBoth(encoding, true, probe{signal: logs, encoding: encoding, body: body})
		ws.askBoth(encoding+" in chunks", true, probe{signal: logs, encoding: encoding, body: body, chunked: true})
		ws.askBoth(encoding+" twice", true, probe{signal: logs, encoding: encoding, body: slices.Repeat(body, 2)})
		ws.askBoth(encoding+" cut short", false, probe{signal: logs, encoding: encoding, body: body[:len(body)-1]})
		ws.askBoth(encoding+" and junk", false, probe{signal: logs, encoding: encoding, body: append(body, "\x07junk"...)})
		ws.askBoth(encoding+" at the limit", true, probe{signal: logs, encoding: encoding, body: encode(encoding, ofSize(1<<20))})
		ws.askBoth(encoding+" past the limit", false, probe{signal: logs, encoding: encoding, body: encode(encoding, ofSize(1<<20+1))})
		if encoding != "" {
			ws.askBoth(encoding+" that is not", false, probe{signal: logs, encoding: encoding, body: valid})
			ws.askBoth(encoding+" unlabelled", false, probe{signal: logs, body: body})
			ws.askBoth(encoding+" of no items", true, probe{signal: logs, encoding: encoding, body: encode(encoding, field(1))})
			ws.askBoth(encoding+" far past the limit", false, probe{signal: logs, encoding: encoding, body: slices.Repeat(encode(encoding, ofSize(1<<20)), 16)})
			for _, protocol := range []backend.Protocol{backend.GRPC, backend.HTTP} {
				ws.ask(encoding+" without a body", protocol, probe{signal: logs, encoding: encoding})
			}
		}
	}
	ws.askBoth("an unknown encoding", false, probe{signal: logs, encoding: "br", body: valid})

	for _, encoding := range []string{"identity", "zlib", "deflate", "lz4", "x-snappy-framed"} {
		assert.True(t, ws.ask(encoding, backend.HTTP, probe{signal: logs, encoding: encoding, body: encode(encoding, valid)}).ok(), encoding)
	}
	for size, accepted := range map[int]bool{1 << 20: true, 1<<20 + 1: false} {
		a := ws.ask("a snappy block", backend.HTTP, probe{signal: logs, encoding: "snappy", body: snappy.Encode(nil, ofSize(size))})
		assert.Equal(t, accepted, a.ok())
	}
	for _, p := range []probe{{method: http.MethodGet}, {path: "/v1/logs/"}, {contentType: "text/plain"}, {contentType: protobufType + ";;"}} {
		p.signal = logs
		assert.False(t, ws.ask("a wrong route", backend.HTTP, p).ok(), "%+v", p)
	}
	ws.finish()
}

func asJSON(t *testing.T, signal telemetry.Signal, body []byte) string {
	t.Helper()
	if signal == profiles {
		return `{"resourceProfiles":[{"scopeProfiles":[{"profiles":[{"samples":[{}]}]}]}],"dictionary":{"stringTable":[""]}}`
	}
	request := map[telemetry.Signal]interface {
		UnmarshalProto([]byte) error
		MarshalJSON() ([]byte, error)
	}{
		telemetry.Traces: ptraceotlp.NewExportRequest(), telemetry.Metrics: pmetricotlp.NewExportRequest(), telemetry.Logs: plogotlp.NewExportRequest(),
	}[signal]
	require.NoError(t, request.UnmarshalProto(body))
	text, err := request.MarshalJSON()
	require.NoError(t, err)
	return string(text)
}

func TestRelayAgreesWithStockReceiverOnServerKeys(t *testing.T) {
	parallel(t)
	server, err := certificate.New(t.TempDir(), "server")
	require.NoError(t, err)
	client, err := certificate.New(t.TempDir(), "client")
	require.NoError(t, err)
	pair, err := tls.LoadX509KeyPair(client.CertFile, client.KeyFile)
	require.NoError(t, err)
	secure := server.Trusted()
	secure.Certificates = []tls.Certificate{pair}

	both := collector.Presenting(server).With(settings{
		"tls::client_ca_file": strconv.Quote(client.CertFile), "auth::authenticator": "bearertokenauth", "include_metadata": "true",
	})
	ws := newTwins(t, twinSetup{
		signals: only(telemetry.Logs), tls: secure, carrier: byTenant, grpc: both,
		http: both.With(settings{
			"logs_url_path": "in/logs", "cors::allowed_origins": "[https://*.example.com]",
			"compression_algorithms": `["", zstd]`, "response_headers::x-served-by": "gateway",
		}),
		extra: settings{"extensions::bearertokenauth::token": "right"},
	})
	with := func(token, tenant string) probe {
		return probe{
			signal: telemetry.Logs, path: "/in/logs", body: generated(telemetry.Logs, 5, 0),
			headers: map[string]string{"authorization": "Bearer " + token, tenantKey: tenant, "origin": "https://shop.example.com"},
		}
	}
	ws.askBoth("one tenant", true, with("right", "acme"))
	ws.askBoth("another", true, with("right", "globex"))
	ws.askBoth("a wrong token", false, with("wrong", "acme"))
	ws.askBoth("a tenant that is too long", false, with("right", strings.Repeat("x", 70_000)))
	unserved := with("right", "acme")
	unserved.signal, unserved.path = telemetry.Traces, ""
	ws.askBoth("a signal with no pipeline", false, unserved)

	for encoding, accepted := range map[string]bool{"zstd": true, "gzip": false, "snappy": false} {
		p := with("right", "acme")
		p.encoding, p.body = encoding, encode(encoding, p.body)
		assert.Equal(t, accepted, ws.ask(encoding, backend.HTTP, p).ok(), encoding)
	}
	for origin, allowed := range map[string]string{"https://shop.example.com": "https://shop.example.com", "https://example.org": ""} {
		a := ws.ask("a preflight", backend.HTTP, probe{
			method: http.MethodOptions, path: "/in/logs", headers: map[string]string{"origin": origin, "access-control-request-method": "POST"},
		})
		assert.Equal(t, allowed, a.header.Get("Access-Control-Allow-Origin"))
	}
	ws.finish()
}

func TestRelayAgreesWithStockReceiverOnAFullQueue(t *testing.T) {
	parallel(t)
	ws := newTwins(t, twinSetup{signals: only(telemetry.Logs), carrier: settings{
		"queue::durability": "memory", "queue::ring_size": "1MiB", "queue::shards": "1", "queue::block_timeout": "50ms",
	}})
	ws.stock.sink.Close()
	ws.relay.sink.Close()
	p := probe{signal: telemetry.Logs, body: field(1, field(2, field(2, field(12, make([]byte, 200*kiB)))))}
	for ws.ask("filling", backend.GRPC, p).ok() {
	}
	assert.Equal(t, http.StatusServiceUnavailable, ws.ask("full", backend.HTTP, p).httpStatus)
	ws.requireSameCounts()
}
