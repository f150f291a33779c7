package node_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/diskguard"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/provision"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/fake"
)

// These specs have a real log and real workspaces. The engine and the clock are fake, and the spec is the reconciler.
func TestNode(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(20 * time.Second)
	SetDefaultEventuallyPollingInterval(2 * time.Millisecond)
	RunSpecs(t, "node")
}

const engineName = "fake"

var (
	ctx = context.Background()

	// Each spec has its own.
	dataDir    string
	log        *events.Log
	fakeEngine *fake.Engine
	clock      *clocktesting.FakeClock
	n          *node.Node
	published  *changeLog
)

var _ = BeforeEach(func() {
	var err error
	dataDir, err = filepath.EvalSymlinks(GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	log, err = events.Open(ctx, filepath.Join(dataDir, "events.db"))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(log.Close)
	fakeEngine = fake.NewEngine()
	clock = clocktesting.NewFakeClock(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
})

// smallDisk is never full, and its reserve is quick to write.
func smallDisk() (disk.Space, error) { return disk.Space{Size: 1 << 20, Free: 1 << 20}, nil }

func startNode(limits node.Limits, shown ...node.Shown) {
	GinkgoHelper()
	workspaces := workspace.NewStore(dataDir, os.Environ())
	guard := &diskguard.Guard{Reserve: disk.Reserve(filepath.Join(dataDir, "reserve")), Space: smallDisk, Written: workspaces.Written}
	guard.Check()
	var err error
	n, err = node.New(ctx, node.Options{
		Limits:     limits,
		Log:        log,
		Workspaces: workspaces,
		Disk:       guard,
		Engines:    map[string]engine.Engine{engineName: fakeEngine},
		Clock:      clock,
		Logger:     GinkgoLogr,
	})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(n.Close)
	published = &changeLog{}
	n.OnChange(published.add)
	Expect(n.Recover(ctx, shown)).To(Succeed())
}

type changeLog struct {
	mu      sync.Mutex
	changes []change.Change
}

func (l *changeLog) add(changed change.Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changes = append(l.changes, changed)
}

// take returns the changes since it was last called.
func (l *changeLog) take() []change.Change {
	l.mu.Lock()
	defer l.mu.Unlock()
	changes := l.changes
	l.changes = nil
	return changes
}

// A Session's id and a Turn's UID and prompt are all its name.

func key(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "default", Name: name}
}

func ref(session string) node.SessionRef {
	return node.SessionRef{Key: key(session), ID: session, Engine: engineName}
}

func aRequest(session string) provision.Request {
	return provision.Request{
		Key:             key(session),
		SessionID:       session,
		Created:         clock.Now(),
		Engine:          fakeEngine,
		WorkspaceConfig: workspace.Config{AllowUnconfined: true},
	}
}

func provisionSessions(sessions ...string) {
	GinkgoHelper()
	for _, session := range sessions {
		Eventually(n.Provision).WithArguments(aRequest(session)).Should(Succeed())
	}
}

func aPlan(session string) plan.Plan {
	model := engine.Model{Name: "m", API: engine.OpenAICompletions, BaseURL: "http://127.0.0.1:1/v1", ContextWindow: 100_000}
	return plan.Plan{Turn: engine.Turn{Session: session, Model: model}, WorkspaceConfig: workspace.Config{AllowUnconfined: true}}
}

func aJob(session, name string, edits ...func(*turn.Job)) turn.Job {
	job := turn.Job{
		Key:          key(name),
		UID:          types.UID(name),
		SessionKey:   key(session),
		Created:      clock.Now(),
		Engine:       engineName,
		Plan:         aPlan(session),
		Timeout:      time.Hour,
		Steerable:    true,
		AddFinalizer: func(context.Context) error { return nil },
	}
	job.Plan.Turn.Prompt = name
	for _, edit := range edits {
		edit(&job)
	}
	return job
}

// record is for Eventually.
func record(name string) func() (*events.TurnRecord, error) {
	return func() (*events.TurnRecord, error) { return n.Record(ctx, types.UID(name)) }
}

// start retries as a reconciler would, because the Session's last Turn may still be giving it back.
func start(job turn.Job) {
	GinkgoHelper()
	Eventually(n.StartTurn).WithArguments(job).Should(Succeed())
}

// run returns the record of the Turn once it has finished and has given its Session back.
func run(job turn.Job) *events.TurnRecord {
	GinkgoHelper()
	start(job)
	return finished(job.Key.Name)
}

func finished(name string) (result *events.TurnRecord) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		var err error
		result, err = record(name)()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(result).To(And(Not(BeNil()), HaveField("Finished()", true)))
	}).Should(Succeed())
	return result
}

// hold starts a Turn, and returns when it waits in its first model request.
func hold(job turn.Job) (release func()) {
	GinkgoHelper()
	release = fakeEngine.Hold(job.Key.Name)
	start(job)
	Eventually(eventTypes).WithArguments(job.SessionID(), job.Key.Name).Should(ContainElement(events.ModelRequestStart))
	return release
}

func eventsOf(session, turn string) (all []events.Event) {
	GinkgoHelper()
	for record, err := range log.Read(ctx, events.Query{Session: session, Turn: turn}) {
		Expect(err).NotTo(HaveOccurred())
		event, err := record.Event()
		Expect(err).NotTo(HaveOccurred())
		all = append(all, event)
	}
	return all
}

func eventTypes(session, turn string) (all []events.Type) {
	GinkgoHelper()
	for _, event := range eventsOf(session, turn) {
		all = append(all, event.Type)
	}
	return all
}

// deleted is for Eventually.
func deleted(session string) func() (bool, error) {
	return func() (bool, error) { return n.DeleteSession(ref(session)) }
}

func deletionProblem(session string) error {
	_, err := n.DeleteSession(ref(session))
	return err
}
