package node

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
)

// unseenEvents is how far a running Turn's events are taken to be ahead of its status, which shows progress twice a second.
const unseenEvents = 100_000

var errEventsMissing = problem.New(reason.ResumeRefused,
	"The conversation cannot be resumed: the node's events.db has no record of it, though the Session has run. "+
		"Restore that file while the node agent is stopped, or create a Session with spec.forkFrom to go on with the files alone.")

// Shown is what the API says of a Session as its node agent starts. It is ahead of the log if the log has been restored.
type Shown struct {
	ID      string
	LastSeq int64
	Spent   events.Totals
	Turns   []ShownTurn
}

// ShownTurn is what the API says of a Turn that has started, or may have.
type ShownTurn struct {
	UID, Name string
	Finished  bool
	// FirstSeq is zero if its start was never shown.
	FirstSeq, LastSeq int64
	Spent             events.Totals
}

// checkForLoss compares a Session's log with its files and with what was shown. If the log has nothing of a Session that has run,
// the Session is refused. If the log is only older, the Session goes on, and the loss is recorded.
func (n *Node) checkForLoss(ctx context.Context, shown Shown) error {
	log, files := n.services.Log, n.services.Workspaces
	known, err := log.Knows(ctx, shown.ID)
	if err != nil {
		return err
	}
	switch {
	case !known && files.WasLogged(shown.ID):
		n.eventsMissing.Store(shown.ID, true)
		return nil
	case !known && !files.HasLayout(shown.ID): // Its files are lost too, which ErrSessionDataMissing reports.
		return nil
	case known && !files.WasLogged(shown.ID): // It was stored before there were such notes.
		files.NoteLogged(shown.ID)
	}

	loss, err := n.findLoss(ctx, shown)
	if err != nil || loss.Seq == 0 {
		return err
	}
	earlier, err := log.Loss(ctx, shown.ID)
	if err != nil {
		return err
	}
	notice := lossNotice(loss.Turns)
	loss.Turns = append(earlier.Turns, loss.Turns...)
	return log.RecordLoss(ctx, shown.ID, loss, notice)
}

// findLoss returns the zero Loss if the log has all that was shown.
func (n *Node) findLoss(ctx context.Context, shown Shown) (events.Loss, error) {
	head, err := n.services.Log.Head(ctx, shown.ID)
	if err != nil {
		return events.Loss{}, err
	}
	var loss events.Loss
	var spentByTurns events.Totals
	lastSeq := max(head, shown.LastSeq)
	lostWhileRunning := false
	for _, turn := range shown.Turns {
		spentByTurns = spentByTurns.Plus(turn.Spent)
		lost, err := n.isLost(ctx, shown, turn, head)
		if err != nil {
			return events.Loss{}, err
		}
		if lost {
			loss.Turns = append(loss.Turns, turn.Name)
			lastSeq = max(lastSeq, turn.FirstSeq, turn.LastSeq)
			lostWhileRunning = lostWhileRunning || turn.LastSeq == 0
		}
	}
	if lostWhileRunning {
		lastSeq += unseenEvents
	}
	if lastSeq == head {
		return events.Loss{}, nil
	}

	stored, err := n.services.Log.SessionTotals(ctx, shown.ID, "")
	loss.Seq = lastSeq + 1
	// The Session's usage can lag behind its Turns', and those can have been deleted.
	loss.Spent = slices.MaxFunc([]events.Totals{shown.Spent, spentByTurns, stored}, func(a, b events.Totals) int {
		return cmp.Compare(a.Requests, b.Requests)
	})
	return loss, err
}

// isLost reports whether a log that ends at head lacks some or all of a Turn.
func (n *Node) isLost(ctx context.Context, session Shown, turn ShownTurn, head int64) (bool, error) {
	switch {
	case max(turn.FirstSeq, turn.LastSeq) > head:
		return true, nil
	case turn.Finished:
		return false, nil
	case turn.FirstSeq != 0:
		return session.LastSeq > head, nil
	}
	record, err := n.services.Log.Turn(ctx, turn.UID)
	return record == nil && !n.services.Workspaces.IsUnclaimed(session.ID, turn.UID), err
}

func lossNotice(turns []string) string {
	return "The node's log is older than the Session's status, as after a restore from a back-up. The Session goes on, " +
		"and counts what was spent, but has lost: " + cmp.Or(strings.Join(turns, ", "), "Turns that have been deleted since") + "."
}

// CheckEvents returns a problem if the log cannot be used for the Session.
func (n *Node) CheckEvents(id string) error {
	if err := n.CheckLog(); err != nil {
		return err
	}
	if _, missing := n.eventsMissing.Load(id); missing {
		return errEventsMissing
	}
	return nil
}

// CheckLog returns a problem once the log is known to be damaged.
func (n *Node) CheckLog() error {
	if damage := n.services.Log.Damage(); damage != nil {
		return DamagedLog(damage)
	}
	return nil
}

func (n *Node) logIsDamaged() bool { return n.services.Log.Damage() != nil }

// DamagedLog returns the problem of a node whose log is damaged.
func DamagedLog(sign error) error {
	return problem.New(reason.StorageFailed,
		"The node's events.db is damaged, so no Turn runs. Stop the node agent, and restore that file from a back-up. "+
			"Or move it away: the Sessions are then refused, and forks of them go on with their files. SQLite says: %v", sign)
}
