package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/text/printable"
)

// statusLag is how far a Turn's status can be behind its log.
const statusLag = time.Second

// Message is what a new Turn is made from. TurnSpec describes its fields. A zero timeout means the API's default.
type Message struct {
	Prompt       string
	Verify       string
	Steer        bool
	Timeout      time.Duration
	StartTimeout time.Duration
	// Key, if set, makes a repetition with the same prompt return the Turn that it has made already.
	Key string
}

func (m Message) spec(session string) v1alpha1.TurnSpec {
	return v1alpha1.TurnSpec{
		SessionName:  v1alpha1.ObjectName(session),
		Prompt:       printable.Text(m.Prompt),
		Verify:       m.Verify,
		Steer:        m.Steer,
		Timeout:      optionalDuration(m.Timeout),
		StartTimeout: optionalDuration(m.StartTimeout),
	}
}

func optionalDuration(duration time.Duration) *metav1.Duration {
	if duration == 0 {
		return nil
	}
	return &metav1.Duration{Duration: duration}
}

// CheckPrompt refuses a prompt that the API would refuse, so that a caller can fail before it has created anything.
func CheckPrompt(prompt string) error {
	switch {
	case strings.TrimSpace(prompt) == "":
		return errors.New("the prompt is blank; say what the agent should do")
	case len(prompt) > v1alpha1.MaxPromptBytes:
		return fmt.Errorf("the prompt is over %d KiB; put the material in a file in the workspace, and refer to it",
			v1alpha1.MaxPromptBytes>>10)
	case !utf8.ValidString(prompt):
		return errors.New("the prompt is not UTF-8; convert it, for example with iconv")
	}
	return nil
}

// Send creates a Turn in the Session. It completes its request even if the context ends meanwhile,
// because a Ctrl-C could otherwise leave a Turn that the caller does not know of and so cannot cancel.
func (c *Client) Send(ctx context.Context, session *v1alpha1.Session, message Message) (*v1alpha1.Turn, error) {
	turn := &v1alpha1.Turn{
		ObjectMeta: metav1.ObjectMeta{Namespace: session.Namespace, GenerateName: session.Name + "-"},
		Spec:       message.spec(session.Name),
	}
	if err := c.createOnce(context.WithoutCancel(ctx), turn, message.Key, message.Prompt); err != nil {
		return nil, err
	}
	return turn, nil
}

// Cancel asks the Turn with this UID to end, and does not wait. It fails for a later Turn with the same name.
func (c *Client) Cancel(ctx context.Context, key client.ObjectKey, uid types.UID) error {
	turn := &v1alpha1.Turn{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	return c.Patch(ctx, turn, mergePatch(`{"metadata":{"uid":%q},"spec":{"cancel":true}}`, uid))
}

// Decide answers the call that the Turn waits with. It fails if the decision names any other call.
func (c *Client) Decide(ctx context.Context, key client.ObjectKey, decision v1alpha1.Decision) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		turn := &v1alpha1.Turn{}
		if err := c.Get(ctx, key, turn); err != nil {
			return err
		}
		if decision.ToolUseID != "" {
			c.awaitApproval(ctx, turn, decision.ToolUseID)
		}
		if err := checkDecision(turn, decision); err != nil {
			return err
		}
		before := turn.DeepCopy()
		decision.Message = printable.Text(decision.Message)
		turn.Spec.Decision = &decision
		return c.Patch(ctx, turn, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

// awaitApproval gives the status a moment to show a call that the user has already seen in the transcript.
func (c *Client) awaitApproval(ctx context.Context, turn *v1alpha1.Turn, toolUseID string) {
	ctx, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	_ = c.Await(ctx, turn, func() bool { // If the call does not show up, checkDecision says so.
		return turn.Finished() || turn.Status.Approval != nil && turn.Status.Approval.ToolUseID == toolUseID
	})
}

func checkDecision(turn *v1alpha1.Turn, decision v1alpha1.Decision) error {
	previous := turn.Spec.Decision
	call := turn.Status.Approval
	switch {
	case previous != nil && previous.ToolUseID == decision.ToolUseID:
		return fmt.Errorf("that call has been decided: %s", previous.Result)
	case call == nil:
		return fmt.Errorf("turn/%s waits for no decision. %s", turn.Name, Describe(turn))
	case call.ToolUseID != decision.ToolUseID:
		return fmt.Errorf("name the call that turn/%s waits with, which is %s:\n%s %s", turn.Name, call.ToolUseID, call.Tool, call.Input)
	}
	return nil
}

// CompareOrder sorts the Turns of one Session in the order in which they run. A Turn that has no order yet comes last.
func CompareOrder(a, b *v1alpha1.Turn) int {
	return cmp.Compare(cmp.Or(a.Status.Order, math.MaxInt64), cmp.Or(b.Status.Order, math.MaxInt64))
}

// Describe says why the Turn waits or how it has ended, as its reason and its message.
func Describe(turn *v1alpha1.Turn) string {
	succeeded := meta.FindStatusCondition(turn.Status.Conditions, v1alpha1.ConditionSucceeded)
	if succeeded == nil {
		return "no node agent has seen the Turn yet."
	}
	return succeeded.Reason + ": " + succeeded.Message
}
