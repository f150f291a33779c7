package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/storage/disk"
)

const scrapeTimeout = 5 * time.Second

// gauges is a Prometheus collector that measures at each scrape. It is an unchecked one, whose Describe is empty.
type gauges func(report)

func (gauges) Describe(chan<- *prometheus.Desc)        {}
func (g gauges) Collect(into chan<- prometheus.Metric) { g(into) }

// report takes the gauges of one scrape.
type report chan<- prometheus.Metric

func (r report) gauge(name, help string, value int64) {
	r <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
}

// perLabel reports a gauge for each of the listed values of a label, even where its count is zero.
func (r report) perLabel(name, help, label string, counts map[string]int, values ...string) {
	desc := prometheus.NewDesc(name, help, []string{label}, nil)
	for _, value := range values {
		r <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(counts[value]), value)
	}
}

// WatchNode exports a node's slots and disk.
func WatchNode(dataDir string, slots int, running func() int) error {
	meter := &disk.Meter{Dir: dataDir}
	return metrics.Registry.Register(gauges(func(r report) {
		r.gauge("piloop_turn_slots", "How many Turns the node can run at once.", int64(slots))
		r.gauge("piloop_turns_running", "Turns that run on the node.", int64(running()))
		if bytes, known := meter.Bytes(); known {
			r.gauge("piloop_disk_used_bytes", "The size of the files in the data directory.", bytes)
		}
		if space, err := disk.SpaceAt(dataDir); err == nil {
			r.gauge("piloop_disk_free_bytes", "Free space on the data directory's file system.", space.Free)
			r.gauge("piloop_disk_size_bytes", "The size of the data directory's file system.", space.Size)
		}
	}))
}

// WatchResources exports counts of what is in the cache. Only the leader calls it, so that sums are right.
func WatchResources(cache client.Reader) error {
	return metrics.Registry.Register(gauges(func(r report) {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		var sessions v1alpha1.SessionList
		var turns v1alpha1.TurnList
		var nodes v1alpha1.NodeAgentList
		shared := client.UnsafeDisableDeepCopy
		if errors.Join(cache.List(ctx, &sessions, shared), cache.List(ctx, &turns, shared), cache.List(ctx, &nodes, shared)) == nil {
			r.sessions(sessions.Items)
			r.turns(turns.Items)
			r.nodes(nodes.Items)
		}
	}))
}

func (r report) sessions(all []v1alpha1.Session) {
	phases, trueConditions := map[string]int{}, map[string]int64{}
	for i := range all {
		phases[string(all[i].Status.Phase)]++
		for _, condition := range all[i].Status.Conditions {
			if condition.Status == metav1.ConditionTrue {
				trueConditions[condition.Type]++
			}
		}
	}
	r.perLabel("piloop_sessions", "Sessions in each phase.", "phase", phases,
		string(v1alpha1.SessionPending), string(v1alpha1.SessionIdle), string(v1alpha1.SessionRunning), string(v1alpha1.SessionStopped))
	r.gauge("piloop_sessions_busy", "Sessions that hold back a Turn.", trueConditions[v1alpha1.ConditionSessionBusy])
	r.gauge("piloop_sessions_cleanup_pending", "Sessions whose processes have outlasted their Turn.",
		trueConditions[v1alpha1.ConditionCleanupPending])
}

func (r report) turns(all []v1alpha1.Turn) {
	reasons := map[string]int{}
	for i := range all {
		reasons[all[i].Status.Condition(v1alpha1.ConditionSucceeded).Reason]++
	}
	r.perLabel("piloop_turns_waiting", "Turns that wait, for each reason.", "reason", reasons, reason.Waits...)
}

func (r report) nodes(all []v1alpha1.NodeAgent) {
	const other = "not_ready"
	states := map[string]int{}
	for i := range all {
		switch code := all[i].Status.Condition(v1alpha1.ConditionReady).Reason; code {
		case reason.Ready, reason.NodeDraining, reason.NodeUnreachable:
			states[code]++
		default:
			states[other]++
		}
	}
	r.perLabel("piloop_node_agents", "Node agents in each state.", "state", states,
		reason.Ready, reason.NodeDraining, reason.NodeUnreachable, other)
}
