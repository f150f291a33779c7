package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// benchCluster has the embedded server and a real cluster with three nodes do the same work.
func benchCluster(ctx context.Context, dir string) (rows []row, err error) {
	near, far := filepath.Join(dir, "embedded"), filepath.Join(dir, "cluster")
	if err := errors.Join(os.Mkdir(near, 0o700), os.Mkdir(far, 0o700)); err != nil {
		return nil, err
	}
	long, err := seedServer(ctx, near, replayEvents)
	if err != nil {
		return nil, err
	}
	cluster, err := rig.StartCluster(rig.Binary(), far, 3)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	err = withServer(near, func(embedded *rig.Server, model *scripted.Model) error {
		if err := errors.Join(seedCluster(ctx, cluster, model, long.Name),
			embedded.OpenSession(ctx, rig.NewSession("bench")), cluster.Admin.OpenSession(ctx, rig.NewSession("bench"))); err != nil {
			return err
		}
		query := piloopclient.Query{Session: client.ObjectKeyFromObject(long)}
		for _, each := range []struct {
			name   string
			rounds int
			pause  time.Duration
			do     func(*rig.Server) error
		}{
			{"A follow-up Turn", turnRounds, settle, func(s *rig.Server) error { return runTurn(ctx, s, rig.NewSession("bench")) }},
			{"100,000 events, streamed", 15, breather, func(s *rig.Server) error { return count(s.Logs.Follow(ctx, query)) }},
			{"100,000 events, paged", 15, breather, func(s *rig.Server) error { return readPages(ctx, s, query.Session) }},
		} {
			on := func(server *rig.Server) measure { return after(each.pause, func() error { return each.do(server) }) }
			took, err := medians(each.rounds, on(cluster.Admin), on(embedded))
			if err != nil {
				return err
			}
			rows = append(rows, ratio(each.name+", in a cluster", took[0], "the embedded server", took[1], 1.5))
		}
		return nil
	})
	return rows, err
}

func seedCluster(ctx context.Context, cluster *rig.Cluster, model *scripted.Model, name string) error {
	settings := &v1alpha1.Settings{Spec: v1alpha1.SettingsSpec{Models: []v1alpha1.Model{{Name: "scripted", BaseURL: model.URL()}}}}
	settings.Name = v1alpha1.SettingsName
	node, long := cluster.Nodes[0], rig.NewSession(name)
	long.Spec.NodeName = v1alpha1.ObjectName(node.Node)
	if err := errors.Join(cluster.Admin.Create(ctx, settings), cluster.Admin.OpenSession(ctx, long)); err != nil {
		return err
	}
	return errors.Join(node.Stop(), seedLog(ctx, node.DataDir, long, replayEvents), node.Start())
}
