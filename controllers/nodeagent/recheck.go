package nodeagent

import (
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1/reason"
)

const (
	minRecheckDelay = time.Second
	maxRecheckDelay = 30 * time.Second
	// An object is rechecked after this fraction of the time that it has waited so far.
	recheckFraction = 10
)

// isUnwatched reports whether a wait ends without an event. A node agent may read Secrets and ConfigMaps, but not watch them.
func isUnwatched(code string) bool {
	return slices.Contains([]string{reason.SecretNotFound, reason.ConfigMapNotFound, reason.AccessDenied}, code)
}

// rechecks backs off the reconciles of objects that wait for something that sends no event. It goes by the time waited, and not
// by the number of reconciles, because events cause reconciles too.
type rechecks struct {
	clock clock.PassiveClock

	mu           sync.Mutex
	waitingSince map[client.ObjectKey]time.Time
}

func newRechecks(clock clock.PassiveClock) *rechecks {
	return &rechecks{clock: clock, waitingSince: map[client.ObjectKey]time.Time{}}
}

// after returns when to reconcile the object again, or zero if an event will do.
func (r *rechecks) after(key client.ObjectKey, waitsUnwatched bool) time.Duration {
	if !waitsUnwatched {
		r.forget(key)
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.waitingSince[key]; !known {
		r.waitingSince[key] = r.clock.Now()
	}
	return min(max(r.clock.Since(r.waitingSince[key])/recheckFraction, minRecheckDelay), maxRecheckDelay)
}

func (r *rechecks) forget(key client.ObjectKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.waitingSince, key)
}
