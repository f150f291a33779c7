package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/local"
)

// `piloop run` and `chat` note on each Session who used it last, where and when, so that --continue can find it.
const (
	userLabel           = "piloop.dev/last-user"
	directoryAnnotation = "piloop.dev/last-directory"
	terminalAnnotation  = "piloop.dev/last-terminal"
	timeAnnotation      = "piloop.dev/last-run"

	// sortableTime has a fixed width, so that times compare as text.
	sortableTime = "2006-01-02T15:04:05.000000Z"
)

// caller identifies who typed a command, and where. Each part is a digest, because others may read a Session.
type caller struct{ user, directory, terminal string }

func (c *connection) caller() caller {
	digest := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return hex.EncodeToString(sum[:8])
	}
	// A part that is unknown stays empty, and so is the same for every command.
	directory, _ := os.Getwd()
	home, _ := os.UserHomeDir()
	host, _ := os.Hostname()
	user := digest(fmt.Sprint(host, home))
	if c.isLocal() {
		user = "local" // The local server has one user, whose host's name may change.
	}
	return caller{user: user, directory: digest(directory), terminal: digest(directory + strconv.Itoa(local.Terminal()))}
}

func (c caller) mark(session *v1alpha1.Session) {
	metav1.SetMetaDataLabel(&session.ObjectMeta, userLabel, c.user)
	metav1.SetMetaDataAnnotation(&session.ObjectMeta, directoryAnnotation, c.directory)
	metav1.SetMetaDataAnnotation(&session.ObjectMeta, terminalAnnotation, c.terminal)
	metav1.SetMetaDataAnnotation(&session.ObjectMeta, timeAnnotation, time.Now().UTC().Format(sortableTime))
}

// closeness is higher for a Session that was used in this directory, and higher still in this terminal.
func (c caller) closeness(session v1alpha1.Session) int {
	switch {
	case session.Annotations[terminalAnnotation] == c.terminal:
		return 2
	case session.Annotations[directoryAnnotation] == c.directory:
		return 1
	}
	return 0
}

// recentSession returns the Session that --continue means: of those with the highest closeness, the one used last.
func (c *connection) recentSession(ctx context.Context) (string, error) {
	here := c.caller()
	var list v1alpha1.SessionList
	if err := c.List(ctx, &list, client.InNamespace(c.namespace), client.MatchingLabels{userLabel: here.user}); err != nil {
		return "", err
	}
	sessions := slices.DeleteFunc(list.Items, func(s v1alpha1.Session) bool { return s.DeletionTimestamp != nil })
	if len(sessions) == 0 {
		return "", errors.New("--continue found no Session of an earlier `piloop run` or `chat`; leave it out, or pass --session NAME")
	}
	return slices.MaxFunc(sessions, func(a, b v1alpha1.Session) int {
		return cmp.Or(
			cmp.Compare(here.closeness(a), here.closeness(b)),
			cmp.Compare(a.Annotations[timeAnnotation], b.Annotations[timeAnnotation]),
		)
	}).Name, nil
}
