package controllers_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

var _ = Describe("the Settings test", func() {
	nodeAgent := func(name string) *v1alpha1.NodeAgent {
		return &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}

	It("passes once a node has found Pi and resolved every model", func() {
		startController()
		settings := create(aSettings())
		Eventually(current(settings)).Should(have.Condition(v1alpha1.ConditionReady, "False", reason.WaitingForNode))
		startPiNode("node-a", 3)
		Eventually(current(settings)).Should(And(have.Ready(), HaveField("Status.DefaultModel", "main")))
		Expect(current(nodeAgent("node-a"))()).To(And(have.Ready(), HaveField("Status.Capacity.Turns", int32(3)),
			HaveField("Status.Engines",
				HaveExactElements(HaveField("Name", "builtin"), v1alpha1.Check{Name: "pi", Ready: true, Version: "1.11.0"}))))
	})

	It("names a missing Pi, a Pi that is too old and each unresolved placeholder, for each node", func() {
		startController()
		bin := GinkgoT().TempDir()
		GinkgoT().Setenv("PATH", GinkgoT().TempDir())
		startPiNode("bare", 1)
		Expect(os.WriteFile(filepath.Join(bin, "pi"), []byte("#!/bin/sh\necho 0.73.1"), 0o700)).To(Succeed())
		GinkgoT().Setenv("PATH", bin)
		startPiNode("old", 1)

		settings := create(aSettings(), func(s *v1alpha1.Settings) {
			s.Spec.Models = append(s.Spec.Models, v1alpha1.Model{Name: "second", BaseURL: "${UNSET_URL}", APIKey: "${UNSET_KEY}"})
		})
		const unresolved = `: Model "second" in Settings: the node agent's environment has no value for ${UNSET_URL}, ${UNSET_KEY}`
		Eventually(current(settings)).Should(have.Stalled(reason.LaunchFailed,
			"Node bare: Pi is not installed", "Node old: Pi 0.73.1", "too old", "Node bare"+unresolved, "Node old"+unresolved))
		Expect(current(nodeAgent("old"))()).To(And(have.Ready(),
			HaveField("Status.Engines", HaveExactElements(HaveField("Ready", true), HaveField("Reason", reason.LaunchFailed)))))

		session := create(aSession("s"))
		Eventually(current(create(rig.NewTurn(session, "Hello.")))).
			Should(have.Ended(v1alpha1.TurnFailed, reason.LaunchFailed, "npm install"))
		Eventually(current(session)).Should(have.Stalled(reason.LaunchFailed))

		Expect(patch(session, `{"spec":{"model":"second"}}`)).To(Succeed())
		Eventually(current(create(rig.NewTurn(session, "Hello.")))).
			Should(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, "${UNSET_KEY}"))
	})
})
