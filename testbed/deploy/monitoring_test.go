//go:build unix

package deploy

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// query is PromQL, with a text that may name labels of its first metric.
type query struct{ expr, text string }

type rule struct {
	Alert, Expr string
	Annotations struct{ Summary string }
}

func rules(t *testing.T) []rule {
	t.Helper()
	file := decode[struct{ Groups []struct{ Rules []rule } }](t, read(t, "prometheus/alerts.yaml"))
	require.Len(t, file.Groups, 1)
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

// dashboard returns the queries of the panels and of the variables, as Grafana sends them with "All" selected.
func dashboard(t *testing.T) (queries []query) {
	t.Helper()
	file := decode[struct {
		Templating struct {
			List []struct {
				Name, Type, Query string
				AllValue          string `yaml:"allValue"`
			}
		}
		Panels []struct {
			Targets []struct {
				Expr   string
				Legend string `yaml:"legendFormat"`
			}
		}
	}](t, read(t, "grafana/carrier.json"))

	values := []string{"$__rate_interval", "4m", "$__range_s", "3600", "$__range", "1h"}
	for _, variable := range file.Templating.List {
		if variable.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			require.NotNil(t, parts, variable.Query)
			queries = append(queries, query{parts[1], "{{" + parts[2] + "}}"})
			values = append(values, "$"+variable.Name, variable.AllValue)
		}
	}
	require.NotEmpty(t, file.Panels)
	for _, panel := range file.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, query{target.Expr, target.Legend})
		}
	}
	for i := range queries {
		queries[i].expr = strings.NewReplacer(values...).Replace(queries[i].expr)
	}
	return queries
}

// series returns a scrape as Prometheus stores it.
func (r *rig) series(t *testing.T) (all model.Vector) {
	t.Helper()
	scrape, err := r.collector.Scrape(t.Context())
	require.NoError(t, err)
	for _, family := range scrape {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		require.NoError(t, err)
		all = append(all, samples...)
	}
	for _, sample := range all {
		sample.Metric["job"], sample.Metric["instance"] = "otel", "a"
	}
	return all
}

var (
	selector = regexp.MustCompile(`(otelcol\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)(=~|!=|=)"([^"]*)"`)
	grouping = regexp.MustCompile(`\b(?:by|on) ?\(([^)]*)\)`)
	template = regexp.MustCompile(`(?:\{\{|\$labels\.)(\w+)`)
	word     = regexp.MustCompile(`\w+`)
)

// unmatched returns the selectors of a query that match no series with all the labels that the query relies on.
func unmatched(q query, scrape model.Vector) (selectors []string) {
	found := selector.FindAllStringSubmatch(q.expr, -1)
	if found == nil {
		return []string{q.expr}
	}
	for i, s := range found {
		var labels []string
		for _, group := range grouping.FindAllStringSubmatch(q.expr, -1) {
			labels = append(labels, word.FindAllString(group[1], -1)...)
		}
		for _, use := range template.FindAllStringSubmatch(q.text, -1) {
			if i == 0 {
				labels = append(labels, use[1])
			}
		}
		if !slices.ContainsFunc(scrape, func(sample *model.Sample) bool { return selects(s[1], s[2], labels, sample.Metric) }) {
			selectors = append(selectors, fmt.Sprint(s[0], " with ", labels))
		}
	}
	return selectors
}

func selects(name, matchers string, labels []string, series model.Metric) bool {
	value := func(label string) string { return string(series[model.LabelName(label)]) }
	if value(model.MetricNameLabel) != name || matcher.MatchString(matchers) != (matchers != "") {
		return false
	}
	for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
		pattern := m[3]
		if m[2] != "=~" {
			pattern = regexp.QuoteMeta(pattern)
		}
		if value(m[1]) == "" || regexp.MustCompile("^(?:"+pattern+")$").MatchString(value(m[1])) == (m[2] == "!=") {
			return false
		}
	}
	return !slices.ContainsFunc(labels, func(label string) bool { return value(label) == "" })
}

// A counter that appeared only with its first event would have no step for increase() to see.
func TestAlertsNameSeriesThatExistBeforeAnyData(t *testing.T) {
	scrape := newRig(t).series(t)
	for _, r := range rules(t) {
		assert.Empty(t, unmatched(query{r.Expr, r.Annotations.Summary}, scrape), r.Alert)
	}

	const dropped = "otelcol_exporter_carrier_dropped_items"
	for _, wrong := range []query{
		{expr: dropped + "_total"},
		{expr: dropped + `{reason="lost"}`},
		{expr: dropped + `{signal=~".*"}`},
		{expr: "sum by (tier) (" + dropped + ")"},
		{expr: dropped, text: "{{ $labels.tenant }}"},
		{expr: "otelcol_exporter_carrier_queue_wait_count"}, // appears with the first delivery
	} {
		assert.NotEmpty(t, unmatched(wrong, scrape), "the check lets %v through", wrong)
	}
}

// The alerts on loss take a count in a young process for news, and a reload starts the counts again.
func TestReloadRestartsUptime(t *testing.T) {
	r := newRig(t)
	before := time.Now()
	require.NoError(t, r.collector.Reload(t.Context()))
	scrape, err := r.collector.Scrape(t.Context())
	require.NoError(t, err)
	assert.Positive(t, scrape.Sum("otelcol_process_uptime"))
	assert.Less(t, scrape.Sum("otelcol_process_uptime"), time.Since(before).Seconds())
}

func TestAlertsPassTheirUnitTests(t *testing.T) {
	need(t, "promtool", "prometheus")
	run(t, "promtool", "check", "rules", "--lint-fatal", filepath.Join(deployDir, "prometheus/alerts.yaml"))
	run(t, "promtool", "test", "rules", filepath.Join(deployDir, "prometheus/alerts_test.yaml"))
}

func TestEachAlertHasAUnitTestAndARunbook(t *testing.T) {
	for _, r := range rules(t) {
		assert.Contains(t, read(t, "prometheus/alerts_test.yaml"), "- alertname: "+r.Alert+"\n")
		assert.Contains(t, read(t, "../docs/operations.md"), "### "+r.Alert+"\n")
	}
}

func TestDashboard(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.backend.Up())
	r.send(t)
	var scrape model.Vector
	deadline := time.Now().Add(time.Minute)
	delivered := query{expr: "otelcol_exporter_carrier_queue_wait_count"}
	for poll := time.Tick(20 * time.Millisecond); unmatched(delivered, scrape) != nil; <-poll {
		require.True(t, time.Now().Before(deadline), "nothing was delivered")
		scrape = r.series(t)
	}

	t.Run("names series that exist", func(t *testing.T) {
		for _, q := range dashboard(t) {
			assert.Empty(t, unmatched(q, scrape), q.expr)
		}
	})

	t.Run("gets an answer to every query", func(t *testing.T) {
		need(t, "promtool", "prometheus")
		var test strings.Builder
		test.WriteString("tests:\n- interval: 1m\n  input_series:\n")
		for _, sample := range scrape {
			if strings.HasPrefix(string(sample.Metric[model.MetricNameLabel]), "otelcol_") {
				fmt.Fprintf(&test, "  - {series: %q, values: %sx5}\n", sample.Metric, sample.Value)
			}
		}
		test.WriteString("  promql_expr_test:\n")
		for _, q := range dashboard(t) {
			fmt.Fprintf(&test, "  - {expr: %q, eval_time: 5m, exp_samples: [{value: 1}]}\n", "group("+q.expr+")")
		}
		run(t, "promtool", "test", "rules", tempFile(t, "dashboard.yaml", test.String()))
	})
}
