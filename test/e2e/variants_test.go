package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
)

// newCluster starts a real cluster, which lasts as long as the spec or its ordered container.
func newCluster(nodes int) *cluster {
	dir := tempDir()
	started, err := rig.StartCluster(binary, dir, nodes, append(modelVariables(), rig.RareCollections)...)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		started.Close()
		expectCalm(dir)
	})
	c := &cluster{started.Admin, started}
	c.apply(sharedSettings)
	c.kubectl("create", "rolebinding", "secrets", "--clusterrole=piloop-node-secrets", "--serviceaccount=piloop-system:piloop-node")
	for _, node := range started.Nodes {
		c.awaitReady(node)
	}
	return c
}

// everywhere runs the specs with each engine on the embedded server, and with Pi in a real cluster of three nodes.
func everywhere(subject string, specs func(), labels ...string) bool { //nolint:unparam // As with Describe, the result lets it be called at the top of a file.
	return onEachEngine(subject, specs, labels...) && inCluster(subject, specs)
}

func onEachEngine(subject string, specs func(), labels ...string) bool {
	Describe(subject+", with Pi,", Label(labels...), specs)
	return onBuiltin(subject, specs, labels...)
}

// definingBuiltin is set while specs are being defined for the builtin engine.
var definingBuiltin bool

// onBuiltin gives the builtin engine to the shared server's Sessions, and to those of servers that have modelFlags.
func onBuiltin(subject string, specs func(), labels ...string) bool {
	return Describe(subject+", builtin,", Label(append(labels, "builtin")...), func() {
		BeforeEach(func() {
			usual := shared
			DeferCleanup(func() { shared, engine = usual, v1alpha1.EnginePi })
			shared, engine = sharedBuiltin, v1alpha1.EngineBuiltin
		})
		definingBuiltin = true
		specs()
		definingBuiltin = false
	})
}

// withPi is It, for what only Pi has.
func withPi(text string, body func()) {
	if !definingBuiltin {
		It(text, Offset(1), body)
	}
}

var clusterSpecs []func()

// inCluster makes a real cluster the shared one, for these specs. It is for the top of a file.
func inCluster(subject string, specs func()) bool {
	clusterSpecs = append(clusterSpecs, func() { Describe(subject, specs) })
	return true
}

// One process runs them all, since a cluster is costly even at rest. It begins first, so as not to end last.
var _ = Describe("in a cluster,", Ordered, ContinueOnFailure, SpecPriority(1), Label("cluster"), func() {
	BeforeAll(func() {
		embedded := shared
		DeferCleanup(func() { shared = embedded })
		shared = newCluster(3)
	})
	for _, define := range clusterSpecs {
		define()
	}
})
