// Package turnclient is what a user's program does with a Turn, be it a command or the dashboard.
package turnclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/sessionclient"
)

// statusLag is how far a status can be behind the log.
const statusLag = time.Second

// CheckPrompt finds what admission would, before anything has been created for the Turn.
func CheckPrompt(prompt string) error {
	switch {
	case strings.TrimSpace(prompt) == "":
		return errors.New("the prompt is blank; say what the agent should do")
	case len(prompt) > v1alpha1.MaxPromptBytes:
		return fmt.Errorf("the prompt is over %d KiB; put the material in a file in the workspace, and refer to it", v1alpha1.MaxPromptBytes>>10)
	case !utf8.ValidString(prompt):
		return errors.New("the prompt is not UTF-8; convert it, for example with iconv")
	}
	return nil
}

// Events selects a Turn's events from its own first one, since an earlier Turn may have had its name.
func Events(turn *v1alpha1.Turn) sessionclient.Query {
	return sessionclient.Query{Session: turn.SessionKey(), After: turn.Status.FirstSeq - 1, Turn: cmp.Or(turn.Status.Steered, turn.Name)}
}

// ErrSessionDeleted refuses work for a Session that is gone, even if another has its name now.
var ErrSessionDeleted = errors.New("has been deleted")

// SameSession returns the Session that the user has had before them.
func SameSession(ctx context.Context, c client.Reader, key client.ObjectKey, uid types.UID) (*v1alpha1.Session, error) {
	session := &v1alpha1.Session{}
	err := client.IgnoreNotFound(c.Get(ctx, key, session))
	if err == nil && (session.Name == "" || session.UID != uid || session.DeletionTimestamp != nil) {
		err = fmt.Errorf("session/%s %w", key.Name, ErrSessionDeleted)
	}
	return session, err
}

// Cancel does not wait. It fails for a later Turn of that name.
func Cancel(ctx context.Context, c client.Client, key client.ObjectKey, uid types.UID) error {
	turn := &v1alpha1.Turn{}
	turn.Namespace, turn.Name = key.Namespace, key.Name
	return c.Patch(ctx, turn, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"cancel":true}}`, uid)))
}

// Decide answers the call that the Turn waits with, and no other.
func Decide(ctx context.Context, c client.WithWatch, key client.ObjectKey, decision v1alpha1.Decision) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		turn := &v1alpha1.Turn{}
		if err := c.Get(ctx, key, turn); err != nil {
			return err
		}
		if decision.ToolUseID != "" { // The transcript has a call a moment before the status.
			patient, cancel := context.WithTimeout(ctx, statusLag)
			defer cancel()
			_ = Await(patient, c, turn, func() bool {
				return turn.Finished() || turn.Status.Approval != nil && turn.Status.Approval.ToolUseID == decision.ToolUseID
			})
		}
		switch asked, made := turn.Status.Approval, turn.Spec.Decision; {
		case made != nil && made.ToolUseID == decision.ToolUseID:
			return fmt.Errorf("that call has been decided: %s", made.Result)
		case asked == nil:
			return fmt.Errorf("turn/%s waits for no decision. %s", key.Name, Outcome(turn))
		case asked.ToolUseID != decision.ToolUseID:
			return fmt.Errorf("name the call that turn/%s waits with, which is %s:\n%s %s", key.Name, asked.ToolUseID, asked.Tool, asked.Input)
		}
		before := turn.DeepCopy()
		turn.Spec.Decision = &decision
		return c.Patch(ctx, turn, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}
