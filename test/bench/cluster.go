package main

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
)

// benchCluster has the embedded server and a real cluster with three nodes do the same work.
func benchCluster(b *bench) {
	embedded, long := b.startWithLongLog(b.subdir("embedded"), replayEvents)
	cluster := b.startClusterWithLongLog(long.Name)
	session := embedded.open(rig.NewSession("bench"))
	cluster.open(rig.NewSession(session.Name))

	compare := func(work string, rounds int, pause time.Duration, do func(*server), limit float64) {
		took := medians(rounds, timedAfter(pause, func() { do(cluster) }), timedAfter(pause, func() { do(embedded) }))
		b.report(ratio(work+", in a cluster", took[0], "the embedded server", took[1], limit))
	}
	compare("A follow-up Turn", turnRounds, standbyPause, func(s *server) { s.runTurn(session, hello) }, 1.5)
	compare("100,000 events, streamed", 15, shortPause, func(s *server) { s.stream(long, replayEvents) }, 2)
	compare("100,000 events, paged", 15, shortPause, func(s *server) { s.readAllPages(long) }, 2)
}

func (b *bench) startClusterWithLongLog(sessionName string) *server {
	cluster := must(rig.StartCluster(rig.Binary(), b.subdir("cluster"), 3))
	b.cleanUp(func() error {
		cluster.Close()
		return nil
	})
	admin := &server{Server: cluster.Admin, ctx: b.ctx}
	admin.create(&v1alpha1.Settings{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.SettingsName},
		Spec:       v1alpha1.SettingsSpec{Models: []v1alpha1.Model{{Name: "scripted", BaseURL: b.model.URL()}}},
	})
	node := cluster.Nodes[0]
	long := rig.NewSession(sessionName)
	long.Spec.NodeName = v1alpha1.ObjectName(node.Node)
	admin.open(long)
	check(node.Stop())
	b.fillLog(node.DataDir, long, replayEvents)
	check(node.Start())
	return admin
}
