package node

import (
	"context"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/provision"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// maxRepairDelay is how soon the node notices a repair by hand, such as a restored file.
const maxRepairDelay = 3 * time.Second

// ErrSessionDataMissing is the problem of a Session that once had a work directory here, and of which the node
// now knows nothing. To provision it again would hide the loss.
var ErrSessionDataMissing = problem.New(reason.ResumeRefused,
	"The node has lost the Session's files and events, as when its disk is replaced. "+
		"Restore its data directory, or create another Session.")

// SessionRef identifies a Session.
type SessionRef struct {
	Key    types.NamespacedName
	ID     string
	Engine string
}

// SessionSnapshot is what the node knows of a Session.
type SessionSnapshot struct {
	Running bool
	// Leftover names the processes of its last Turn, while they outlast it.
	Leftover string
	WorkDir  string
	// Layout is nil until the work directory is ready.
	Layout *workspace.Layout
	// DiskBytes is nil until this node agent has measured the Session.
	DiskBytes *int64

	// Totals is nil if the log cannot be used for the Session. Continuity then says why.
	Totals     *events.Totals
	LastSeq    int64
	Continuity engine.Continuity
}

// Session returns a snapshot of a Session.
func (n *Node) Session(ctx context.Context, ref SessionRef) (SessionSnapshot, error) {
	var current events.TurnRecord
	if run := n.runIn(ref.ID); run != nil {
		current = run.Snapshot()
	}
	files, layout, err := n.services.Workspaces.Open(ref.ID, workspace.Config{})
	if err != nil {
		return SessionSnapshot{}, err
	}
	snapshot := SessionSnapshot{
		Running:   current.FirstSeq != 0 && !current.Finished(),
		Leftover:  current.Leftover,
		WorkDir:   files.Dir(),
		Layout:    layout,
		DiskBytes: n.tidier.Bytes(ref.ID),
	}
	if unusable := n.CheckEvents(ref.ID); unusable != nil {
		snapshot.Continuity = engine.Continuity{Reason: reason.ResumeRefused, Message: problem.Message(unusable)}
		return snapshot, nil
	}
	return snapshot, n.addLogFacts(ctx, ref, current, &snapshot)
}

func (n *Node) addLogFacts(ctx context.Context, ref SessionRef, current events.TurnRecord, snapshot *SessionSnapshot) error {
	log := n.services.Log
	otherTurns, err := log.SessionTotals(ctx, ref.ID, current.UID)
	if err != nil {
		return err
	}
	loss, err := log.Loss(ctx, ref.ID)
	if err != nil {
		return err
	}
	if current.FirstSeq > loss.Seq { // The loss includes what an earlier Turn has spent.
		otherTurns = otherTurns.Plus(current.Totals)
	}
	snapshot.Totals = &otherTurns
	if snapshot.LastSeq, err = log.Head(ctx, ref.ID); err != nil {
		return err
	}
	if found := n.engines[ref.Engine]; found != nil {
		snapshot.Continuity, err = found.Continuity(ctx, ref.ID, snapshot.WorkDir)
	}
	if loss.Seq != 0 && snapshot.Continuity.Reason != reason.ResumeRefused {
		snapshot.Continuity = engine.Continuity{Reason: reason.TurnsLost, Message: lossNotice(loss.Turns)}
	}
	return err
}

// Measure has the Session's disk use measured in the background.
func (n *Node) Measure(ref SessionRef) { n.tidier.Add(ref.Key, ref.ID) }

// Provisioned reports whether a Session has been given its work directory. A Session that has run a Turn counts as provisioned
// whatever is on disk, because a new, empty directory would hide the loss of the first.
func (n *Node) Provisioned(ctx context.Context, id string) (bool, error) {
	layout, err := n.services.Workspaces.Layout(id)
	if err != nil {
		return false, err
	}
	if layout == nil && n.logIsDamaged() {
		return false, nil
	}
	if layout == nil {
		return n.services.Log.HasTurns(ctx, id)
	}
	// The layout is written before provisioning ends, so wait for the state too.
	return n.sessions.Snapshot(id).State != session.Provisioning, nil
}

// Provision works on the directory of a Session that is not Provisioned. It returns nil once that is ready, and until then the
// problem to show. While a fork is being made, no further Turn of its source starts.
func (n *Node) Provision(request provision.Request) error { return n.provisioner.Ensure(request) }

// Child returns the child with this name, or nil unless its parent waits for it.
func (n *Node) Child(key types.NamespacedName) *turn.Child { return n.services.Registry.Child(key) }

// SetNextPlan says how a Session's next Turn would run, or with nil that none could. An idle Session gets a standby to match.
func (n *Node) SetNextPlan(id string, planned *plan.Plan) { n.services.Standbys.SetPlan(id, planned) }

// Receive stores the upload of a Session's repository. Unlike the commands, it lasts as long as the client sends.
func (n *Node) Receive(ctx context.Context, ref SessionRef, repository string, body io.Reader) error {
	sessionCtx, err := n.sessions.BeginUpload(ref.ID)
	if err != nil {
		return err
	}
	defer n.services.Changes.Publish(change.Change{Session: ref.Key})
	defer n.sessions.EndUpload(ref.ID)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	await.Link(sessionCtx, ctx, cancel)
	return n.services.Workspaces.Workspace(ref.ID, workspace.Config{}).Receive(ctx, repository, body)
}
