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

// `piloop run` and `chat` note on each Session who used it last, where and when, for --continue to go by.
const (
	userLabel           = "piloop.dev/last-user"
	directoryAnnotation = "piloop.dev/last-directory"
	terminalAnnotation  = "piloop.dev/last-terminal"
	timeAnnotation      = "piloop.dev/last-run"

	// sortableTime has a fixed width, so that times compare as text.
	sortableTime = "2006-01-02T15:04:05.000000Z"
)

// seat is where a command was typed. Each part is a digest, since others may read a Session.
type seat struct{ user, directory, terminal string }

func (c *connection) seat() seat {
	digest := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return hex.EncodeToString(sum[:8])
	}
	// Whatever is unknown stays empty, and tells nothing apart.
	directory, _ := os.Getwd()
	home, _ := os.UserHomeDir()
	host, _ := os.Hostname()
	user := digest(fmt.Sprint(host, home))
	if c.dir != "" {
		user = "local" // The local server has one user, whose host's name may change.
	}
	return seat{user, digest(directory), digest(directory + strconv.Itoa(local.Terminal()))}
}

func (s seat) mark(session *v1alpha1.Session) {
	metav1.SetMetaDataLabel(&session.ObjectMeta, userLabel, s.user)
	metav1.SetMetaDataAnnotation(&session.ObjectMeta, directoryAnnotation, s.directory)
	metav1.SetMetaDataAnnotation(&session.ObjectMeta, terminalAnnotation, s.terminal)
	metav1.SetMetaDataAnnotation(&session.ObjectMeta, timeAnnotation, time.Now().UTC().Format(sortableTime))
}

// nearness is higher for a Session that was used in this directory, and higher still in this terminal.
func (s seat) nearness(session v1alpha1.Session) int {
	switch {
	case session.Annotations[terminalAnnotation] == s.terminal:
		return 2
	case session.Annotations[directoryAnnotation] == s.directory:
		return 1
	}
	return 0
}

// recentSession returns the Session that --continue means: the latest of the nearest.
func (c *connection) recentSession(ctx context.Context) (string, error) {
	here := c.seat()
	var list v1alpha1.SessionList
	if err := c.List(ctx, &list, client.InNamespace(c.namespace), client.MatchingLabels{userLabel: here.user}); err != nil {
		return "", err
	}
	sessions := slices.DeleteFunc(list.Items, func(s v1alpha1.Session) bool { return s.DeletionTimestamp != nil })
	if len(sessions) == 0 {
		return "", errors.New("--continue found no Session of an earlier `piloop run` or `chat`; leave it out, or pass --session NAME")
	}
	return slices.MaxFunc(sessions, func(a, b v1alpha1.Session) int {
		return cmp.Or(here.nearness(a)-here.nearness(b), cmp.Compare(a.Annotations[timeAnnotation], b.Annotations[timeAnnotation]))
	}).Name, nil
}
