// Package heartbeat keeps the Lease by which a node agent shows that it lives, and that no other has
// its name.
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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// DefaultDuration is how long a node may be silent, as for a kubelet.
const DefaultDuration = 40 * time.Second

const (
	prefix = "piloop-node-"
	// renewals is how often a Lease is renewed within its duration.
	renewals = 4
	retry    = time.Second
)

// ErrNameTaken means that a node agent with another data directory holds the Lease. Both would run
// each Turn.
var ErrNameTaken = errors.New("another node agent has this name; stop it, or pass another --node-name")

// Key names a node's Lease.
func Key(node string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: prefix + node}
}

// NodeOf returns the node whose Lease this is, if it is one's.
func NodeOf(lease client.Object) (node string, found bool) {
	return strings.CutPrefix(lease.GetName(), prefix)
}

// Last returns when a Lease was renewed, by its holder's clock, and how long it lasts.
func Last(lease *coordinationv1.Lease) (renewed time.Time, duration time.Duration) {
	return ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time, time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// Heartbeat is one node agent's hold on its Lease.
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

// Claim takes the Lease, waiting for the API server if need be. It outwaits another holder that has
// stopped, and returns ErrNameTaken for one that has not.
func (h *Heartbeat) Claim(ctx context.Context) error {
	var firstSeen time.Time
	for {
		err := h.write(ctx, func(renewed time.Time, duration time.Duration) error {
			switch {
			case !firstSeen.IsZero() && !renewed.Equal(firstSeen):
				return ErrNameTaken
			case time.Since(renewed) < duration:
				firstSeen = renewed
				return fmt.Errorf("a node agent with another data directory held it until %s", renewed.Add(duration).Format(time.RFC3339))
			}
			return nil
		})
		if err == nil || errors.Is(err, ErrNameTaken) {
			return err
		}
		h.Logger.Info("Waiting for the node's Lease", "cause", err.Error())
		if !sleep(ctx, retry) {
			return ctx.Err()
		}
	}
}

// Start renews the Lease until the context ends, or another node agent has taken it.
func (h *Heartbeat) Start(ctx context.Context) error {
	for pause := h.Duration / renewals; sleep(ctx, pause); {
		switch err := h.Renew(ctx); {
		case errors.Is(err, ErrNameTaken):
			return err
		case err != nil && ctx.Err() == nil:
			h.Logger.Error(err, "The node's Lease could not be renewed")
			pause = min(retry, pause)
		default:
			pause = h.Duration / renewals
		}
	}
	return nil
}

// Renew renews the Lease now.
func (h *Heartbeat) Renew(ctx context.Context) error {
	return h.write(ctx, func(time.Time, time.Duration) error { return ErrNameTaken })
}

// write asks contest before it takes the Lease from another holder.
func (h *Heartbeat) write(ctx context.Context, contest func(renewed time.Time, duration time.Duration) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, h.Duration/2)
	defer cancel()

	key := Key(h.Node)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	err := h.API.Get(ctx, key, lease)
	absent := apierrors.IsNotFound(err)
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, h.Holder) != h.Holder {
		err = contest(Last(lease))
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

func sleep(ctx context.Context, duration time.Duration) (slept bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
