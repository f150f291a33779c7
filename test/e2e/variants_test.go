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
	started, err := rig.StartCluster(binary, dir, nodes, append(modelVariables(), rig.RelaxedGC)...)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		started.Close()
		expectCleanLogs(dir)
	})
	c := &cluster{Server: started.Admin, real: started}
	c.apply(sharedSettings)
	c.kubectl("create", "rolebinding", "secrets", "--clusterrole=piloop-node-secrets", "--serviceaccount=piloop-system:piloop-node")
	for _, node := range started.Nodes {
		c.awaitReady(node)
	}
	return c
}

// everywhere covers both engines and both kinds of API server in two runs: the builtin engine on the embedded server,
// and Pi in a real cluster of three nodes.
//
//nolint:unparam // As with Describe, the result lets it be called at the top of a file.
func everywhere(subject string, specs func(), labels ...string) bool {
	onBuiltin(subject, specs, labels...)
	return inCluster(subject, specs)
}

// onEachEngine is for behaviour that each engine implements for itself. Each Turn with Pi costs a start of Pi.
func onEachEngine(subject string, specs func()) bool { //nolint:unparam // As for Describe, the result allows a top-level call.
	Describe(subject+", with Pi,", specs)
	return onBuiltin(subject, specs)
}

// definingBuiltin is set while specs are being defined for the builtin engine.
var definingBuiltin bool

// onBuiltin gives the builtin engine to the shared server's Sessions, and to those of servers that have modelFlags.
func onBuiltin(subject string, specs func(), labels ...string) bool {
	return Describe(subject+", builtin,", Label(append(labels, "builtin")...), func() {
		BeforeEach(func() {
			usual := shared
			DeferCleanup(func() {
				shared = usual
				engine = v1alpha1.EnginePi
			})
			shared = sharedBuiltin
			engine = v1alpha1.EngineBuiltin
		})
		definingBuiltin = true
		specs()
		definingBuiltin = false
	})
}

// longUnless leaves a variant to `make test-long`, unless it is among the variants that stand for it in CI.
func longUnless(inCI bool) Labels {
	if inCI {
		return Label()
	}
	return Label("long")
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
	Describe("a new Session", placementSpecs)
	for _, define := range clusterSpecs {
		define()
	}
})
