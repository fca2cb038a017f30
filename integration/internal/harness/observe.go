package harness

import (
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gaiad/internal/testkit"
)

// Scrape maps each series, as in gaiad_restarts_total{part="agent"}, to its value.
type Scrape map[string]float64

// ParseMetrics reads a page as Prometheus does.
func ParseMetrics(page Reply) Scrape {
	t := page.T
	t.Helper()
	testkit.Equal(t, "the format", expfmt.ResponseFormat(page.Want(200).Header).FormatType(), expfmt.TypeTextPlain)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page.Body))
	testkit.Check(t, err)
	found := Scrape{}
	for name, family := range families {
		if !strings.HasPrefix(name, "gaiad_") || family.GetHelp() == "" {
			t.Errorf("%s lacks the prefix or its help", name)
		}
		vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		testkit.Check(t, err)
		for _, sample := range vector {
			found[sample.Metric.String()] = float64(sample.Value)
		}
	}
	return found
}

func (s *Scratch) Metrics() Scrape {
	s.T.Helper()
	return ParseMetrics(s.Call("GET", "/host/v1/metrics", ""))
}

// AwaitOutput waits until a running command has printed a part so many times.
func (r *Running) AwaitOutput(part string, times int) {
	r.t.Helper()
	testkit.Eventually(r.t, "the command prints "+part, func() bool { return strings.Count(r.Stdout.String(), part) >= times })
}

const DashboardRoute = "/host/v1/dashboard"

func (s *Scratch) DashboardLink() string {
	s.T.Helper()
	return strings.TrimSuffix(s.Must("dashboard"), "\n")
}
