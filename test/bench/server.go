package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
)

// hello is a prompt that the model answers at once.
const hello = "Hello."

// server is a running piloop. Its methods end the benchmark on any error.
type server struct {
	*rig.Server
	ctx context.Context
	// stop stops the server before the benchmark ends. It is nil for a cluster.
	stop func()
}

// startServer starts `piloop up` with the benchmark's model, and with dir as its home.
func (b *bench) startServer(dir string, flags ...string) *server {
	return b.startOn(rig.NewHost(rig.Binary(), dir), flags...)
}

func (b *bench) startOn(host *rig.Host, flags ...string) *server {
	return b.startWithFlags(host, append(flags, "--model", "scripted", "--base-url", b.model.URL())...)
}

func (b *bench) startWithFlags(host *rig.Host, flags ...string) *server {
	running := must(host.Up(flags...))
	stop := sync.OnceValue(running.Stop)
	b.cleanUp(stop)
	return &server{Server: running, ctx: b.ctx, stop: func() { check(stop()) }}
}

func (s *server) create(object client.Object) { check(s.Create(s.ctx, object)) }

// open creates the Session, and waits for its work directory.
func (s *server) open(session *v1alpha1.Session) *v1alpha1.Session {
	check(s.OpenSession(s.ctx, session))
	return session
}

// runTurn sends a Turn, and waits for it to succeed.
func (s *server) runTurn(session *v1alpha1.Session, prompt string) *v1alpha1.Turn {
	turn := rig.NewTurn(session, prompt)
	s.create(turn)
	s.awaitSuccess(turn)
	return turn
}

func (s *server) awaitEnd(turn *v1alpha1.Turn) {
	check(rig.Await(s.ctx, s.Server, &v1alpha1.TurnList{}, turn, turn.Finished))
}

func (s *server) awaitSuccess(turn *v1alpha1.Turn) {
	s.awaitEnd(turn)
	if turn.Status.Phase != v1alpha1.TurnSucceeded {
		check(fmt.Errorf("the Turn failed: %v", turn.Status.Conditions))
	}
}

func expectRequests(turn *v1alpha1.Turn, expected int64) {
	if made := turn.Status.Usage.Requests; made != expected {
		check(fmt.Errorf("the Turn made %d model requests, not %d", made, expected))
	}
}

func (s *server) cancel(turn *v1alpha1.Turn) { s.patch(turn, `{"spec":{"cancel":true}}`) }

// patchSettings merges JSON into the spec of Settings.
func (s *server) patchSettings(spec string) {
	s.patch(&v1alpha1.Settings{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.SettingsName}}, `{"spec":`+spec+`}`)
}

// allowPath sets one of the sandbox's lists of paths.
func (s *server) allowPath(list, path string) {
	s.patchSettings(fmt.Sprintf(`{"sandbox":{%q:[%q]}}`, list, path))
}

func (s *server) patch(object client.Object, patch string) {
	check(s.Patch(s.ctx, object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// deleteSession returns once the Session is gone.
func (s *server) deleteSession(session *v1alpha1.Session) {
	check(s.Delete(s.ctx, session))
	s.awaitDeletion(session)
}

func (s *server) awaitDeletion(session *v1alpha1.Session) {
	check(wait.PollUntilContextCancel(s.ctx, 2*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := s.Get(ctx, client.ObjectKeyFromObject(session), &v1alpha1.Session{})
		return err != nil, client.IgnoreNotFound(err)
	}))
}

// piloop runs a command against the server.
func (s *server) piloop(args ...string) { runPiped(s.Command(args...)) }

// runPiped runs the command with a pipe for its output, as in a shell's pipeline.
func runPiped(command *exec.Cmd) {
	var stderr bytes.Buffer
	command.Stdout = io.Discard
	command.Stderr = &stderr
	if err := command.Run(); err != nil {
		check(fmt.Errorf("%s: %w: %s", command, err, &stderr))
	}
}
