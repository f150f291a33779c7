package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// cluster is a running `piloop up`, or a real cluster.
type cluster struct {
	*rig.Server
	// real is nil for `piloop up`.
	real *rig.Cluster
}

// dataDirs are those of all nodes.
func (c *cluster) dataDirs() (dirs []string) {
	if c.real == nil {
		return []string{c.DataDir()}
	}
	for _, node := range c.real.Nodes {
		dirs = append(dirs, node.DataDir)
	}
	return dirs
}

// dataDirOf is that of a Session that has its work directory.
func (c *cluster) dataDirOf(session *v1alpha1.Session) string {
	GinkgoHelper()
	Eventually(c.current(session)).Should(HaveField("Status.WorkDir", Not(BeEmpty())))
	return filepath.Dir(filepath.Dir(session.Status.WorkDir))
}

func up(host *rig.Host, args ...string) *cluster {
	GinkgoHelper()
	server, err := withEmptyState(host).Up(args...)
	Expect(err).NotTo(HaveOccurred())
	return &cluster{Server: server}
}

func (c *cluster) kubectl(args ...string) string {
	GinkgoHelper()
	return succeeds(kubectl(c.Host, "", args...))
}

func (c *cluster) apply(manifest string) {
	GinkgoHelper()
	succeeds(kubectl(c.Host, manifest, "apply", "-f", "-"))
}

func manifest(kind, name string, spec any) string {
	encoded, err := json.Marshal(spec)
	Expect(err).NotTo(HaveOccurred())
	return fmt.Sprintf("---\napiVersion: piloop.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", kind, name, encoded)
}

// converse applies a Session and its Turns from one file, and returns the Turns when they have finished.
func (c *cluster) converse(spec v1alpha1.SessionSpec, prompts ...string) (turns []*v1alpha1.Turn) {
	GinkgoHelper()
	session := unique("session")
	file := manifest("Session", session, spec)
	names := []string{}
	for i, prompt := range prompts {
		names = append(names, fmt.Sprintf("%s-%c", session, 'z'-i))
		file += manifest("Turn", names[i], v1alpha1.TurnSpec{SessionName: v1alpha1.ObjectName(session), Prompt: prompt})
	}
	succeeds(kubectl(c.Host, file, "apply", "--server-side", "-f", "-"))
	for _, name := range names {
		turns = append(turns, c.finished(name))
	}
	return turns
}

func (c *cluster) finished(name string) *v1alpha1.Turn {
	GinkgoHelper()
	turn := &v1alpha1.Turn{}
	printed := c.kubectl("wait", "--for=condition=Finished", "--timeout=1m", "-o", "json", "turn/"+name)
	Expect(json.Unmarshal([]byte(printed), turn)).To(Succeed())
	return turn
}

func (c *cluster) newSession() *v1alpha1.Session {
	GinkgoHelper()
	session := rig.NewSession(unique("session"))
	Expect(c.OpenSession(withinAMinute(), session)).To(Succeed())
	return session
}

func (c *cluster) sessionWith(spec v1alpha1.SessionSpec) *v1alpha1.Session {
	GinkgoHelper()
	session := rig.NewSession(unique("session"))
	session.Spec = spec
	Expect(c.Create(ctx, session)).To(Succeed())
	return session
}

func (c *cluster) fork(source, turn string) *v1alpha1.Session {
	GinkgoHelper()
	fork := rig.NewSession(unique("fork"))
	fork.Spec.ForkFrom = &v1alpha1.ForkFrom{SessionName: v1alpha1.ObjectName(source), TurnName: v1alpha1.ObjectName(turn)}
	Expect(c.Create(ctx, fork)).To(Succeed())
	return fork
}

func (c *cluster) agent(spec v1alpha1.AgentSpec) v1alpha1.ObjectName {
	name := unique("agent")
	c.apply(manifest("Agent", name, spec))
	return v1alpha1.ObjectName(name)
}

func (c *cluster) secret(namespace, name string, data map[string]string) v1alpha1.ObjectName {
	GinkgoHelper()
	secret := &corev1.Secret{StringData: data}
	secret.Namespace = namespace
	secret.Name = name
	Expect(c.Create(ctx, secret)).To(Succeed())
	return v1alpha1.ObjectName(name)
}

func (c *cluster) useEngine(name string) {
	GinkgoHelper()
	c.kubectl("patch", "settings", "default", "--type=merge", "-p", `{"spec":{"loopEngine":{"provider":"`+name+`"}}}`)
}

func (c *cluster) send(session *v1alpha1.Session, prompt string) *v1alpha1.Turn {
	GinkgoHelper()
	turn := rig.NewTurn(session, prompt)
	Expect(c.Create(ctx, turn)).To(Succeed())
	return turn
}

// sendAndHold sends a Turn that runs until it is released, and returns when the model has its prompt.
func (c *cluster) sendAndHold(session *v1alpha1.Session) (turn *v1alpha1.Turn, release func()) {
	GinkgoHelper()
	hold := make(chan struct{})
	turn = c.send(session, script(scripted.Reply{Chunks: []string{"Released."}, Hold: hold}))
	c.awaitRequest(turn)
	c.await(turn, have.Running())
	return turn, func() { close(hold) }
}

// run sends the prompt, and returns the Turn when it has finished.
func (c *cluster) run(session *v1alpha1.Session, prompt string) *v1alpha1.Turn {
	GinkgoHelper()
	turn := c.send(session, prompt)
	Eventually(c.current(turn)).Should(HaveField("Finished()", true))
	return turn
}

// output has the agent run the script, and returns what that printed.
func (c *cluster) output(session *v1alpha1.Session, script string) string {
	GinkgoHelper()
	turn := c.run(session, does(script))
	Expect(turn).To(have.Succeeded())
	return rig.OfType(c.eventsOf(turn), events.ToolResult)[0].Text()
}

// nextRequestBody runs a Turn, and returns what the model was sent.
func (c *cluster) nextRequestBody(session *v1alpha1.Session) string {
	GinkgoHelper()
	prompt := script()
	Expect(c.run(session, prompt)).To(have.Succeeded())
	return model.Requests(prompt)[0].Body
}

// current is for Eventually.
func (c *cluster) current(resource client.Object) func() (client.Object, error) {
	return rig.Current(c, resource)
}

func (c *cluster) turnsOf(session *v1alpha1.Session) []v1alpha1.Turn {
	GinkgoHelper()
	var turns v1alpha1.TurnList
	Expect(c.List(ctx, &turns, client.MatchingFields{"spec.sessionName": session.Name})).To(Succeed())
	return turns.Items
}

func (c *cluster) eventsOf(turn *v1alpha1.Turn) []events.Event {
	GinkgoHelper()
	all, err := c.Events(ctx, piloopclient.Query{Session: turn.SessionKey(), Turn: turn.Name})
	Expect(err).NotTo(HaveOccurred())
	return all
}

// results returns the text of each tool result of a Turn that has succeeded. A failed call has the prefix ERROR.
func (c *cluster) results(turn *v1alpha1.Turn) (texts []string) {
	GinkgoHelper()
	Expect(turn).To(have.Succeeded())
	for _, result := range rig.OfType(c.eventsOf(turn), events.ToolResult) {
		text := result.Text()
		if result.Failed() {
			text = "ERROR " + text
		}
		texts = append(texts, text)
	}
	return texts
}
