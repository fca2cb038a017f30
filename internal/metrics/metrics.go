// Package metrics gathers a scrape in Prometheus' text format. Each part keeps its own figures under
// its own lock, and reports them when it is asked.
//
// VictoriaMetrics' library writes the samples, because Prometheus' own brings protobuf, which the idle
// daemon has no room for. It leaves help texts and the quoting of labels to its caller.
package metrics

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	victoria "github.com/VictoriaMetrics/metrics"
)

// ContentType names the format of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// bounds are the buckets' upper limits in seconds: from a free slot to a long agent run.
var bounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600}

// Histogram counts durations. The zero value is ready, and is not safe for concurrent use.
type Histogram struct {
	counts [len(bounds) + 1]uint64
	sum    float64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	bucket, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.counts[bucket]++
	h.sum += d.Seconds()
}

// Page is one scrape.
type Page struct{ families map[string]Family }

// Family is a metric whose samples are being added. Labels are given as name, value, name, value.
type Family struct {
	name, kind, help string
	samples          *bytes.Buffer
}

// Counter begins a figure that only rises. The prefix gaiad_ is added to every name.
func (p *Page) Counter(name, help string) Family { return p.family(name, "counter", help) }

// Gauge begins a figure that rises and falls.
func (p *Page) Gauge(name, help string) Family { return p.family(name, "gauge", help) }

// Histogram begins a distribution of durations.
func (p *Page) Histogram(name, help string) Family { return p.family(name, "histogram", help) }

func (p *Page) family(name, kind, help string) Family {
	if p.families == nil {
		p.families = map[string]Family{}
	}
	if _, begun := p.families[name]; !begun {
		p.families[name] = Family{"gaiad_" + name, kind, help, new(bytes.Buffer)}
	}
	return p.families[name]
}

// Value adds a sample of a counter or a gauge.
func (f Family) Value(value float64, labels ...string) {
	victoria.WriteGaugeFloat64(f.samples, series(f.name, labels), value) // a counter's line is the same
}

// Distribution adds a sample of a histogram.
func (f Family) Distribution(h Histogram, labels ...string) {
	var total uint64
	for i, bound := range append(bounds[:], math.Inf(1)) {
		total += h.counts[i]
		bucket := slices.Concat(labels, []string{"le", fmt.Sprint(bound)})
		victoria.WriteCounterUint64(f.samples, series(f.name+"_bucket", bucket), total)
	}
	victoria.WriteCounterFloat64(f.samples, series(f.name+"_sum", labels), h.sum)
	victoria.WriteCounterUint64(f.samples, series(f.name+"_count", labels), total)
}

// The format knows only these escapes, so strconv.Quote would not do.
var (
	helpEscaper  = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	labelEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`)
)

func series(name string, labels []string) string {
	if len(labels) == 0 {
		return name
	}
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

// Write sends the metrics that have samples, in order of name.
func (p *Page) Write(w io.Writer) error {
	for _, name := range slices.Sorted(maps.Keys(p.families)) {
		f := p.families[name]
		if f.samples.Len() == 0 {
			continue
		}
		if _, err := fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n%s", f.name, helpEscaper.Replace(f.help), f.kind, f.samples); err != nil {
			return err
		}
	}
	return nil
}
