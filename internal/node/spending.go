package node

import (
	"context"

	"github.com/piloop/piloop/pkg/events"
)

// Unbooked returns the oldest model requests that are in no Ledger yet, by namespace. A damaged log has none.
func (n *Node) Unbooked(ctx context.Context) (map[string][]events.Spending, error) {
	if n.logIsDamaged() {
		return nil, nil
	}
	return n.services.Log.Unbooked(ctx)
}

// SetBooked records that a namespace's Ledger has the requests up to the one with this number.
func (n *Node) SetBooked(namespace string, number int64) error {
	return n.services.Log.SetBooked(namespace, number)
}
