// Package metrics writes Prometheus' text format. Prometheus' own client would cost the idle daemon
// more memory than it has to spare. Each part keeps its own figures, under its own lock.
package metrics

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"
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

// Page is one scrape. Write all of a family's samples before beginning the next family.
type Page struct{ bytes.Buffer }

// Family is a metric whose samples are being written. Labels are given as name, value, name, value.
type Family struct {
	page *Page
	name string
}

// Counter begins a figure that only rises. The prefix gaiad_ is added to every name.
func (p *Page) Counter(name, help string) Family { return p.begin(name, "counter", help) }

// Gauge begins a figure that rises and falls.
func (p *Page) Gauge(name, help string) Family { return p.begin(name, "gauge", help) }

// Histogram begins a spread of durations.
func (p *Page) Histogram(name, help string) Family { return p.begin(name, "histogram", help) }

func (p *Page) begin(name, kind, help string) Family {
	name = "gaiad_" + name
	p.WriteString("# HELP " + name + " " + help + "\n# TYPE " + name + " " + kind + "\n")
	return Family{p, name}
}

// Value writes a sample of a counter or a gauge.
func (f Family) Value(value float64, labels ...string) { f.sample("", value, labels) }

// Spread writes a sample of a histogram.
func (f Family) Spread(h Histogram, labels ...string) {
	var total uint64
	for i, count := range h.counts {
		limit := "+Inf"
		if total += count; i < len(bounds) {
			limit = number(bounds[i])
		}
		f.sample("_bucket", float64(total), append(slices.Clip(labels), "le", limit))
	}
	f.sample("_sum", h.sum, labels)
	f.sample("_count", float64(total), labels)
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (f Family) sample(suffix string, value float64, labels []string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+escaper.Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
	}
	f.page.WriteString(f.name + suffix)
	if len(pairs) > 0 {
		f.page.WriteString("{" + strings.Join(pairs, ",") + "}")
	}
	f.page.WriteString(" " + number(value) + "\n")
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
