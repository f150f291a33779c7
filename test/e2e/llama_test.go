package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

var _ = Describe("a real llama-server", Ordered, ContinueOnFailure, SpecPriority(1), func() {
	const window = 16384
	apis := []string{"openai-completions", "openai-responses", "anthropic-messages"}
	var c *cluster
	BeforeAll(func() {
		server, url, err := rig.StartLlama(tempDir(), window)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Stop)
		var spec v1alpha1.SettingsSpec
		for _, api := range apis {
			spec.Models = append(spec.Models, v1alpha1.Model{Name: api, API: api, BaseURL: url})
		}
		c = up(newHost(), noStandbys)
		c.apply(manifest("Settings", "default", spec))
	})

	It("reports its window, which Settings then show", func() {
		Eventually(c.kubectl).
			WithArguments("get", "settings/default", "-o", `jsonpath={.status.models[*].values[?(@.name=="contextWindow")]}`).Should(
			Equal(strings.TrimSpace(strings.Repeat(`{"name":"contextWindow","source":"endpoint","value":"16384"} `, len(apis)))))
	})

	for _, name := range []string{v1alpha1.EnginePi, v1alpha1.EngineBuiltin} {
		for _, api := range apis {
			inCI := (name == v1alpha1.EnginePi) == (api != "openai-responses")
			// The model counts each byte as a token, four times what the engines estimate.
			It(fmt.Sprintf("holds a Session on %s and %s that grows far past that window", name, api), longUnless(inCI), func() {
				c.useEngine(name)
				session := c.sessionWith(v1alpha1.SessionSpec{Model: api})
				var shortened []events.Event
				for range 5 {
					turn := c.run(session, strings.Repeat("x", window/4))
					Expect(turn).To(And(have.Succeeded(), HaveField("Status.Output", "a")))
					Expect(turn.Status.Usage.Estimated).To(BeFalse())
					all := c.eventsOf(turn)
					shortened = append(append(shortened, rig.OfType(all, events.ContextCompacted)...), rig.OfType(all, events.Notice)...)
				}
				Expect(shortened).NotTo(BeEmpty())
				Expect(c.run(session, strings.Repeat("x", 2*window))).To(have.Ended(v1alpha1.TurnFailed, reason.ContextOverflow, "16384"))
				Expect(c.run(session, "Go on.")).To(have.Succeeded())
			})
		}
	}
})
