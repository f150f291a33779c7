package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

func nodeAgentOf(pod *rig.Pod) *v1alpha1.NodeAgent {
	return &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: pod.Node}}
}

func (c *cluster) awaitReady(pod *rig.Pod) {
	GinkgoHelper()
	Eventually(c.current(nodeAgentOf(pod))).Should(And(have.Ready(), HaveField("Status.PID", pod.Process.Pid)))
}

func (c *cluster) sessionOn(pod *rig.Pod) *v1alpha1.Session {
	GinkgoHelper()
	session := c.sessionWith(v1alpha1.SessionSpec{NodeName: v1alpha1.ObjectName(pod.Node)})
	Eventually(c.current(session)).Should(And(have.Ready(), HaveField("Status.NodeName", pod.Node)))
	return session
}

// unready matches an object that cannot take work for now.
func unready(code string, parts ...string) OmegaMatcher {
	return And(have.Condition(v1alpha1.ConditionReady, "False", code, parts...), have.KStatus(kstatus.InProgressStatus))
}

// placementSpecs need a cluster that has no Sessions yet.
func placementSpecs() {
	var c *cluster
	var a, b, last *rig.Pod
	BeforeAll(func() {
		c = shared
		c.useEngine(v1alpha1.EngineBuiltin)
		a = c.real.Nodes[0]
		b = c.real.Nodes[1]
		last = c.real.Nodes[2]
	})
	AfterAll(func() { c.useEngine(v1alpha1.EnginePi) })
	nodeFor := func(spec v1alpha1.SessionSpec) string {
		GinkgoHelper()
		session := c.sessionWith(spec)
		Eventually(c.current(session)).Should(have.Ready())
		return session.Status.NodeName
	}

	It("is spread evenly with others that are applied at once, and known only to its own node", func() {
		var file string
		for i := range 12 {
			file += manifest("Session", fmt.Sprint("burst-", i), struct{}{})
		}
		c.apply(file)
		c.kubectl("wait", "--for=condition=Ready", "--timeout=1m", "sessions", "--all")
		for _, node := range c.real.Nodes {
			Expect(rig.Lines(c.kubectl("get", "sessions", "-o", "name", "--field-selector", "status.nodeName="+node.Node))).To(HaveLen(4))
		}

		reconciles := func() string {
			return sample(scrape(b), `controller_runtime_reconcile_total{controller="node-turn",result="success"}`)
		}
		Expect(c.run(c.sessionOn(a), script())).To(have.Succeeded())
		Expect(reconciles()).To(Equal("0"))
	})

	It("goes to the node with the least work, however many idle Sessions that has", func() {
		for _, node := range []*rig.Pod{b, last} {
			_, release := c.sendAndHold(c.sessionOn(node))
			DeferCleanup(release)
		}
		Expect([]string{nodeFor(v1alpha1.SessionSpec{}), nodeFor(v1alpha1.SessionSpec{})}).To(HaveEach(a.Node))
	})

	It("waits for a node that its selector or its nodeName picks, and then stays there", func() {
		session := c.sessionWith(v1alpha1.SessionSpec{NodeSelector: map[string]string{"disk": "fast", "team": "one"}})
		named := c.sessionWith(v1alpha1.SessionSpec{NodeName: "nowhere"})
		for _, each := range []*v1alpha1.Session{session, named} {
			Eventually(c.current(each)).Should(unready(reason.WaitingForNode, "nodeSelector"))
		}
		Expect(fails(c.Command("logs", "session/"+session.Name))).To(have.Words("no node yet", "nodeSelector"))
		c.kubectl("label", "node", last.Node, "disk=fast")
		c.kubectl("label", "nodeagent", last.Node, "team=one")
		Eventually(c.current(session)).Should(And(have.Ready(), HaveField("Status.NodeName", last.Node)))

		rename := func(node string) []string {
			return []string{"patch", "session", named.Name, "--type=merge", "-p", `{"spec":{"nodeName":"` + node + `"}}`}
		}
		c.kubectl(rename(b.Node)...)
		Eventually(c.current(named)).Should(And(have.Ready(), HaveField("Status.NodeName", b.Node)))
		Expect(fails(c.Kubectl(rename(a.Node)...))).To(ContainSubstring("stays with its files"))
	})

	It("passes over nodes that are unschedulable, cordoned or short of disk, unless it names one", func() {
		c.kubectl("patch", "nodeagent", a.Node, "--type=merge", "-p", `{"spec":{"unschedulable":true}}`)
		c.kubectl("cordon", b.Node)
		Expect(last.Stop()).To(Succeed())
		Expect(last.Start("--min-free-disk=1Ei")).To(Succeed())
		for node, code := range map[*rig.Pod]string{a: reason.NodeUnschedulable, b: reason.NodeUnschedulable, last: reason.DiskPressure} {
			Eventually(c.current(nodeAgentOf(node))).Should(And(have.Ready(), have.Condition(v1alpha1.ConditionSchedulable, "False", code)))
		}

		turn := c.send(c.sessionWith(v1alpha1.SessionSpec{}), script())
		c.await(turn, have.Waiting(reason.WaitingForNode, "1 with disk_pressure, 2 with node_unschedulable"))
		c.sessionOn(a)
		c.kubectl("uncordon", b.Node)
		Expect(c.finished(turn.Name)).To(And(have.Succeeded(), HaveField("Status.NodeName", b.Node)))

		c.kubectl("patch", "nodeagent", a.Node, "--type=merge", "-p", `{"spec":{"unschedulable":false}}`)
		Expect(last.Stop()).To(Succeed())
		Expect(last.Start()).To(Succeed())
		c.awaitReady(last)
	})
}
