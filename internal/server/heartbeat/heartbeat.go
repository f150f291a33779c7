// Package heartbeat keeps a node agent's Lease. The Lease shows that the node agent is alive, and keeps another from using its name.
package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// DefaultDuration is how long a node may be silent, as for a kubelet.
const DefaultDuration = 40 * time.Second

const (
	prefix = "piloop-node-"
	// renewals is how often a Lease is renewed within its duration.
	renewals   = 4
	retryDelay = time.Second
)

// ErrNameTaken means that a node agent with another data directory holds the Lease. Both would run
// each Turn.
var ErrNameTaken = errors.New("another node agent has this name; stop it, or pass another --node-name")

// Key names a node's Lease.
func Key(node string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: prefix + node}
}

// NodeOf returns the name of the node that a Lease belongs to, if it belongs to one.
func NodeOf(lease client.Object) (node string, found bool) {
	return strings.CutPrefix(lease.GetName(), prefix)
}

// LastRenewal returns when a Lease was renewed, by its holder's clock, and how long it lasts.
func LastRenewal(lease *coordinationv1.Lease) (renewed time.Time, duration time.Duration) {
	renewed = ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time
	duration = time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return renewed, duration
}

// Heartbeat takes and renews one node agent's Lease.
type Heartbeat struct {
	// API must not have a cache.
	API  client.Client
	Node string
	// Holder identifies the data directory, so that a restart need not wait for its own Lease.
	Holder   string
	Duration time.Duration
	Logger   logr.Logger

	mu sync.Mutex
}

// Claim takes the Lease, and waits for the API server if need be. If another holder has the Lease, Claim waits for it to expire,
// and returns ErrNameTaken if it is renewed meanwhile.
func (h *Heartbeat) Claim(ctx context.Context) error {
	var firstSeen time.Time
	checkExpired := func(renewed time.Time, duration time.Duration) error {
		switch {
		case !firstSeen.IsZero() && !renewed.Equal(firstSeen):
			return ErrNameTaken
		case time.Since(renewed) < duration:
			firstSeen = renewed
			return fmt.Errorf("a node agent with another data directory held it until %s", renewed.Add(duration).Format(time.RFC3339))
		}
		return nil
	}
	return wait.PollUntilContextCancel(ctx, retryDelay, true, func(ctx context.Context) (bool, error) {
		err := h.write(ctx, checkExpired)
		if err == nil || errors.Is(err, ErrNameTaken) {
			return true, err
		}
		h.Logger.Info("Waiting for the node's Lease", "cause", err.Error())
		return false, nil
	})
}

// Start renews the Lease until the context ends, or another node agent has taken it.
func (h *Heartbeat) Start(ctx context.Context) error {
	interval := h.Duration / renewals
	delay := interval
	nextDelay := wait.DelayFunc(func() time.Duration { return delay })
	const immediate, sliding = false, true
	err := nextDelay.Until(ctx, immediate, sliding, func(ctx context.Context) (bool, error) {
		delay = interval
		err := h.Renew(ctx)
		if errors.Is(err, ErrNameTaken) {
			return false, err
		}
		if err != nil && ctx.Err() == nil {
			h.Logger.Error(err, "The node's Lease could not be renewed")
			delay = min(retryDelay, interval)
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		return nil
	}
	return err
}

// Renew renews the Lease now.
func (h *Heartbeat) Renew(ctx context.Context) error {
	return h.write(ctx, func(time.Time, time.Duration) error { return ErrNameTaken })
}

// write creates or renews the Lease. It takes the Lease from another holder only if mayTakeOver returns nil.
func (h *Heartbeat) write(ctx context.Context, mayTakeOver func(renewed time.Time, duration time.Duration) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, h.Duration/2)
	defer cancel()

	key := Key(h.Node)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	err := h.API.Get(ctx, key, lease)
	absent := apierrors.IsNotFound(err)
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, h.Holder) != h.Holder {
		err = mayTakeOver(LastRenewal(lease))
	}
	if err != nil && !absent {
		return err
	}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &h.Holder, LeaseDurationSeconds: new(int32(h.Duration.Seconds())), RenewTime: new(metav1.NowMicro()),
	}
	if absent {
		return h.API.Create(ctx, lease)
	}
	return h.API.Update(ctx, lease)
}
