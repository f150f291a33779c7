// Package metrics declares what piloop exports to Prometheus. A label takes its values from a fixed
// list, or from the models in Settings, and never from a Session or a Turn.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
)

var factory = promauto.With(metrics.Registry)

// The metrics of Turns.
var (
	Finished = counter("piloop_turns_finished_total", "Turns that have finished.", "reason")

	Launches = counter("piloop_turn_launches_total", "Turns whose engine was waiting for them, or had to start.", "from")

	QueueWait = histogram("piloop_turn_queue_wait_seconds", "From a Turn's creation, which is known to the second, to its start.",
		1, 2, 5, 15, 60, 300, 1800, 7200, 86400)
	FirstRequest = histogram("piloop_turn_first_request_seconds", "From a Turn's start to its first model request.",
		.025, .05, .1, .25, .5, 1, 2.5, 5, 15)
	Duration = histogram("piloop_turn_duration_seconds", "From a Turn's start to its outcome.",
		1, 5, 15, 60, 180, 600, 1800, 3600, 14400)

	tokens = counter("piloop_tokens_total", "Tokens that models have read and written.", "model", "kind")
	cost   = counter("piloop_cost_usd_total", "The cost of the requests to models with prices.", "model")
)

// The values of Launches' label.
const (
	Standby = "standby"
	Cold    = "cold"
)

// Each counter starts at zero, because Prometheus's rate() misses the count with which a series first appears.
func init() {
	for _, code := range reason.Outcomes {
		Finished.WithLabelValues(code)
	}
	Launches.WithLabelValues(Standby)
	Launches.WithLabelValues(Cold)
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func histogram(name, help string, buckets ...float64) prometheus.Histogram {
	return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
}

// Handler serves all metrics, those of the Kubernetes libraries included.
func Handler() http.Handler {
	return promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Usage counts what is spent on one model.
type Usage struct{ model string }

// UsageOf returns the Usage of the model with this name in Settings.
func UsageOf(model string) Usage {
	usage := Usage{model}
	usage.add(events.Totals{})
	return usage
}

// Count adds what the event has spent.
func (u Usage) Count(event events.Event) {
	if event.ModelUsage != nil {
		u.add(event.Spent())
	}
}

func (u Usage) add(spent events.Totals) {
	for kind, count := range map[string]int64{
		"input":       spent.InputTokens,
		"output":      spent.OutputTokens,
		"cache_read":  spent.CacheReadTokens,
		"cache_write": spent.CacheWriteTokens,
	} {
		tokens.WithLabelValues(u.model, kind).Add(float64(max(count, 0)))
	}
	cost.WithLabelValues(u.model).Add(max(spent.CostUSD, 0))
}
