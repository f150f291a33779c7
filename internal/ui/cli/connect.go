package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/internal/ui/transcript"
)

// connection is one command's client for its server.
type connection struct {
	*piloopclient.Client
	command   *cobra.Command
	target    *target
	config    *rest.Config
	namespace string
	// server names the server in messages.
	server string

	// The rest is set for the local server only.
	dir  datadir.Dir
	info local.Info
	// heldLock is the client lock, while this command holds it.
	heldLock io.Closer
}

// newConnection returns a connection that has no client yet, and has not touched the server.
func (t *target) newConnection(command *cobra.Command) (*connection, error) {
	dir, err := t.localDir()
	if err != nil {
		return nil, err
	}
	return &connection{command: command, target: t, dir: dir}, nil
}

// connectToWork connects for a command that sends a Turn. It starts the local server if need be,
// and returns with the client lock held. The caller must unlock.
func (t *target) connectToWork(command *cobra.Command) (*connection, error) {
	c, err := t.newConnection(command)
	if err != nil {
		return nil, err
	}
	if !c.isLocal() {
		return c, c.loadKubeconfig()
	}
	return c, c.lock(local.ToWork)
}

// connectToLook connects for a command that only reads or stops work. It takes the client lock only to start the local server.
func (t *target) connectToLook(command *cobra.Command) (*connection, error) {
	c, err := t.newConnection(command)
	if err != nil {
		return nil, err
	}
	if !c.isLocal() || local.Running(command.Context(), c.dir) {
		return c, c.loadKubeconfig()
	}
	defer c.unlock()
	return c, c.lock(local.ToLook)
}

// connectToSubject is connectToLook for a command whose arguments name a Session or a Turn.
func (t *target) connectToSubject(command *cobra.Command, args []string) (*connection, reference, error) {
	subject, err := parseReference(args)
	if err != nil {
		return nil, subject, err
	}
	c, err := t.connectToLook(command)
	return c, subject, err
}

// connectToSession is connectToLook for a command whose arguments name a Session.
func (t *target) connectToSession(command *cobra.Command, args []string) (*connection, client.ObjectKey, error) {
	c, subject, err := t.connectToSubject(command, args)
	if err != nil {
		return nil, client.ObjectKey{}, err
	}
	if subject.isTurn {
		return nil, client.ObjectKey{}, errors.New("name a Session, as session/NAME")
	}
	return c, c.key(subject.name), nil
}

func (c *connection) isLocal() bool { return c.dir != "" }

// loadKubeconfig makes the client. It sends no request.
func (c *connection) loadKubeconfig() error {
	rules := c.target.loadingRules()
	if c.isLocal() {
		rules.ExplicitPath = c.dir.Kubeconfig()
	}
	loaded, err := rules.Load()
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.target.context}
	overrides.Context.Namespace = c.target.namespace
	kubeconfig := clientcmd.NewDefaultClientConfig(*loaded, overrides)
	c.config, err = kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		files := strings.Join(rules.GetLoadingPrecedence(), ", ")
		return fmt.Errorf("%s names no server; correct it, or unset KUBECONFIG to use the local one", files)
	}
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	c.config.WarningHandler = piloopclient.Warnings(printWarning)

	c.server = c.config.Host
	if c.isLocal() {
		c.server = "the local server in " + string(c.dir)
	}
	c.namespace, _, err = kubeconfig.Namespace()
	if err != nil {
		return err
	}
	c.Client, err = piloopclient.New(c.config)
	return err
}

func printWarning(text string) { fmt.Fprintln(os.Stderr, "Warning:", transcript.Safe(text)) }

func (c *connection) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.namespace, Name: name}
}

func (c *connection) getTurn(ctx context.Context, name string) (*v1alpha1.Turn, error) {
	turn := &v1alpha1.Turn{}
	if err := c.Get(ctx, c.key(name), turn); err != nil {
		return nil, err
	}
	return turn, nil
}
