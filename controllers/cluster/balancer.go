package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
)

// balancer picks the least loaded node for a Session.
type balancer struct {
	mu sync.Mutex
	// assumed has the choices that the cache may not show yet. Without them, Sessions that are created together would all get
	// the same node.
	assumed map[types.UID]string
}

// load counts a node's Sessions.
type load struct{ active, all float64 }

func (b *balancer) choose(ctx context.Context, cache client.Reader, session *v1alpha1.Session, nodes []v1alpha1.NodeAgent) (string, error) {
	if len(nodes) == 1 {
		return nodes[0].Name, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var sessions v1alpha1.SessionList
	if err := cache.List(ctx, &sessions, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	b.dropStaleAssumptions(sessions.Items)
	delete(b.assumed, session.UID) // An earlier choice for this Session was not written.
	loads, err := b.loads(ctx, cache, sessions.Items)
	if err != nil {
		return "", err
	}
	chosen := leastLoaded(nodes, loads)
	b.assumed[session.UID] = chosen
	return chosen, nil
}

// dropStaleAssumptions keeps those for Sessions that the cache still shows as unbound.
func (b *balancer) dropStaleAssumptions(sessions []v1alpha1.Session) {
	kept := map[types.UID]string{}
	for i := range sessions {
		if node, ok := b.assumed[sessions[i].UID]; ok && sessions[i].Status.NodeName == "" {
			kept[sessions[i].UID] = node
		}
	}
	b.assumed = kept
}

func (b *balancer) loads(ctx context.Context, cache client.Reader, sessions []v1alpha1.Session) (map[string]load, error) {
	loads := map[string]load{}
	for i := range sessions {
		session := &sessions[i]
		turns, err := index.UnfinishedTurnsBySession.List(ctx, cache, client.ObjectKeyFromObject(session))
		if err != nil {
			return nil, err
		}
		node := cmp.Or(session.Status.NodeName, b.assumed[session.UID])
		sum := loads[node]
		sum.all++
		if len(turns) > 0 || status.Provisioning(session) {
			sum.active++
		}
		loads[node] = sum
	}
	return loads, nil
}

// leastLoaded compares the nodes by their active Sessions for each slot, then by all their Sessions for each slot.
func leastLoaded(nodes []v1alpha1.NodeAgent, loads map[string]load) string {
	return slices.MinFunc(nodes, func(a, b v1alpha1.NodeAgent) int {
		slotsOfA, slotsOfB := float64(a.Status.Capacity.Turns), float64(b.Status.Capacity.Turns)
		return cmp.Or(
			cmp.Compare(loads[a.Name].active/slotsOfA, loads[b.Name].active/slotsOfB),
			cmp.Compare(loads[a.Name].all/slotsOfA, loads[b.Name].all/slotsOfB),
			cmp.Compare(a.Name, b.Name))
	}).Name
}
