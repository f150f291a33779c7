package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/internal/ui/transcript"
)

// target is the server that a client command was pointed at.
type target struct {
	kubeconfig, context, namespace, dataDir string
}

func (t *target) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&t.kubeconfig, "kubeconfig", "", "use the server in this kubeconfig instead of the local one")
	flags.StringVar(&t.context, "context", "", "use this context of the kubeconfig instead of the local server")
	flags.StringVarP(&t.namespace, "namespace", "n", "", "the namespace to work in")
	addDataDirFlag(flags, &t.dataDir)
	completeFlag(command, "namespace", t.completeNames(namespaces))
	completeFlag(command, "context", t.completeContexts)
}

// serverFlags are for a command that the user is told to type, which must reach the same server.
func (t *target) serverFlags() string {
	return typed("--kubeconfig", absolute(t.kubeconfig)) + typed("--context", t.context) + typed("--data-dir", absolute(t.dataDir))
}

// flags add the namespace to those.
func (t *target) flags() string { return t.serverFlags() + typed("-n", t.namespace) }

func typed(flag, value string) string {
	if value == "" {
		return ""
	}
	return " " + flag + " " + shellescape.Quote(value)
}

// absolute holds in any directory.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil && path != "" {
		return whole
	}
	return path
}

// localDir returns the data directory to use, or none if the user has named a cluster.
// ~/.kube/config alone names none: a prompt must not reach production by accident. To a plugin of
// kubectl it does.
func (t *target) localDir() (datadir.Dir, error) {
	if t.dataDir != "" && t.kubeconfig+t.context != "" {
		return "", errors.New("--data-dir names the local server, and --kubeconfig and --context another; pass one or the other")
	}
	dir, err := datadir.Resolve(t.dataDir)
	named := t.kubeconfig
	if named == "" && t.dataDir == "" {
		named = os.Getenv(clientcmd.RecommendedConfigPathEnvVar)
		if named == "" && invokedAs() != program {
			named = clientcmd.RecommendedHomeFile
		}
	}
	switch own, isLocal := datadir.Of(named); {
	case t.context != "":
		return "", nil
	case isLocal:
		return own, nil
	case named != "" && filepath.Clean(named) != dir.Kubeconfig():
		return "", nil
	}
	return dir, err
}

// connection is a client's way to one server.
type connection struct {
	*piloopclient.Client
	config    *rest.Config
	namespace string
	server    string
	target    *target

	// The rest is set for the local server only.
	dir  datadir.Dir
	info local.Info
	// release lets the next client start or replace the local server. It may be called again.
	release func()
}

// connect starts the local server if that is the target and is not running.
func (t *target) connect(command *cobra.Command, purpose local.Purpose) (*connection, error) {
	dir, err := t.localDir()
	if err != nil {
		return nil, err
	}
	c := &connection{target: t, dir: dir, release: func() {}}
	if dir == "" {
		return c, c.open(t)
	}
	if err := dir.Create(); err != nil {
		return nil, err
	}
	lock, err := dir.AwaitClientTurn(command.Context())
	if err != nil {
		return nil, err
	}
	c.release = func() { _ = lock.Close() } // The process's end releases it too.
	return c, c.openLocal(command, purpose)
}

// open connects for a command that only looks at, or stops, what its arguments name.
func (t *target) open(command *cobra.Command, args []string) (reference, *connection, error) {
	subject, err := parseReference(args)
	if err != nil {
		return subject, nil, err
	}
	c, err := t.connect(command, local.ToLook)
	if err == nil {
		c.release()
	}
	return subject, c, err
}

func (t *target) openSession(command *cobra.Command, args []string) (*connection, client.ObjectKey, error) {
	subject, c, err := t.open(command, args)
	if err == nil && subject.isTurn {
		err = errors.New("name a Session, as session/NAME")
	}
	if err != nil {
		return nil, client.ObjectKey{}, err
	}
	return c, c.key(subject.name), nil
}

func (c *connection) openLocal(command *cobra.Command, purpose local.Purpose) (err error) {
	var started bool
	if c.info, started, err = local.Ensure(command.Context(), c.dir, purpose); err != nil {
		return err
	}
	if started {
		note(command, "Started a server in the background. It exits when long idle, or on `piloop down`.")
	}
	return c.open(&target{kubeconfig: c.dir.Kubeconfig(), namespace: c.target.namespace})
}

func (t *target) loadingRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = t.kubeconfig, nil
	return rules
}

func (c *connection) open(t *target) error {
	rules := t.loadingRules()
	loaded, err := rules.Load()
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: t.context}
	overrides.Context.Namespace = t.namespace
	kubeconfig := clientcmd.NewDefaultClientConfig(*loaded, overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return fmt.Errorf("%s names no server; correct it, or unset KUBECONFIG to use the local one", strings.Join(rules.GetLoadingPrecedence(), ", "))
	}
	if err != nil {
		return fmt.Errorf("load the kubeconfig: %w", err)
	}

	config.WarningHandler, c.config = warnings{}, config
	if c.server = config.Host; c.dir != "" {
		c.server = "the local server in " + string(c.dir)
	}
	var errs [2]error
	c.namespace, _, errs[0] = kubeconfig.Namespace()
	c.Client, errs[1] = piloopclient.New(config)
	return errors.Join(errs[:]...)
}

type warnings struct{}

func (warnings) HandleWarningHeader(_ int, _, text string) {
	fmt.Fprintln(os.Stderr, "Warning:", transcript.Safe(text))
}

func (c *connection) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.namespace, Name: name}
}
