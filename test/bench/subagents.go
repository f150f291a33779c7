package main

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// benchSubagents times the parent's whole Turn. Its children can write, so each gets a copy of the work directory.
func benchSubagents(b *bench) {
	const tasks = 6
	pi := b.recordPi()
	s := b.startServer(b.dir)
	session := rig.NewSession("team")
	session.Spec.AgentName = "lead"
	s.create(&v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{Namespace: session.Namespace, Name: "worker"}})
	s.create(&v1alpha1.Agent{
		ObjectMeta: metav1.ObjectMeta{Namespace: session.Namespace, Name: "lead"},
		Spec:       v1alpha1.AgentSpec{Subagents: []v1alpha1.ObjectName{"worker"}},
	})
	s.open(session)

	// From here on the model takes 2 s to answer hello, also for Pi by hand.
	slow := b.model.On(hello, scripted.Reply{Chunks: []string{"ok"}, Before: func(int) { time.Sleep(2 * time.Second) }})
	task := map[string]string{"agent": "worker", "task": slow}
	call := scripted.Use(subagent.Name, map[string]any{"tasks": slices.Repeat([]any{task}, tasks)})
	took := medians(3,
		timedAfter(standbyPause, func() {
			turn := s.runTurn(session, b.model.On("Delegate.", call, scripted.Say("Done.")))
			expectRequests(turn, tasks+2)
		}),
		timedAfter(2*standbyPause, func() { pi.runMany(tasks, 1, subagent.MaxParallel) }))
	b.report(ratio("Six 2-second subagents on four slots", took[0], "the same commands under xargs -P", took[1], 1.25))
}
