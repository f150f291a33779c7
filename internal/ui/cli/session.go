package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
)

// sessionOptions say in which Session run and chat work, and how.
type sessionOptions struct {
	target     target
	model      models.Flags
	engine     string
	session    string
	agent      string
	thinking   string
	resume     bool
	ttl        time.Duration
	repo       repoFlags
	unconfined bool

	timeout time.Duration
	verify  string
}

func (o *sessionOptions) addFlags(command *cobra.Command) {
	flags := command.Flags()
	o.target.addFlags(command)
	addModelFlags(flags, &o.model, "the Session's model from now on")
	addEngineFlag(command, &o.engine)
	flags.StringVarP(&o.session, "session", "s", "", "the Session to use, which is created if it does not exist (default a new one)")
	flags.BoolVarP(&o.resume, "continue", "c", false, "use the Session of the last run: in this terminal, else in this directory, else anywhere")
	flags.StringVar(&o.agent, "agent", "", "the Session's Agent from now on")
	flags.StringVar(&o.thinking, "thinking", "", "how much the Session's model thinks from now on: "+strings.Join(engine.ThinkingLevels, ", ")+" (default medium)")
	flags.DurationVar(&o.timeout, "timeout", 0, "the longest that the Turn may run (default 30m)")
	flags.DurationVar(&o.ttl, "ttl", 0, "delete the Session, with its files and events, once it has been idle for so long (default never)")
	flags.StringVar(&o.repo.location, "repo", "", "give a new Session a copy of this git checkout, with its uncommitted changes, or a clone of this URL")
	flags.StringVar(&o.repo.secret, "repo-secret", "", "the Secret with the repository's credential, for the clone and for piloop push")
	flags.StringVar(&o.verify, "verify", "", "a command that must exit with 0, after the agent's answer, for the Turn to succeed")
	flags.BoolVar(&o.unconfined, "allow-unconfined", false, "record in Settings that agents may run on a machine that cannot confine them")
	command.MarkFlagsMutuallyExclusive("session", "continue")
	command.MarkFlagsMutuallyExclusive("repo", "continue")
	completeFlag(command, "session", o.target.completeNames(anySession))
	completeFlag(command, "agent", o.target.completeNames(agents))
	completeFlag(command, "model", o.target.completeNames(modelNames))
	completeFlag(command, "thinking", cobra.FixedCompletions(engine.ThinkingLevels, cobra.ShellCompDirectiveNoFileComp))
}

func (o *sessionOptions) validate() error {
	spelled := o.model.CutLevel()
	o.thinking = cmp.Or(o.thinking, spelled)
	switch {
	case o.thinking != "" && !slices.Contains(engine.ThinkingLevels, o.thinking):
		return fmt.Errorf("--thinking must be one of %s", strings.Join(engine.ThinkingLevels, ", "))
	case o.timeout != 0 && o.timeout < time.Millisecond:
		return errors.New("--timeout must be positive, such as 90s or 1h30m")
	case o.ttl != 0 && (o.ttl < time.Second || o.ttl.Seconds() > math.MaxInt32):
		return errors.New("--ttl must be between a second and 68 years, such as 24h")
	case o.repo.secret != "" && o.repo.location == "":
		return errors.New("--repo-secret needs --repo")
	}
	return o.model.Validate()
}

// prepare returns the Session, created if need be. Everything that can be checked is checked before that.
func (o *sessionOptions) prepare(command *cobra.Command, c *connection) (*v1alpha1.Session, error) {
	ctx := command.Context()
	session, err := o.findSession(ctx, c)
	if err != nil {
		return nil, err
	}
	before := session.DeepCopy()
	session.Spec.AgentName = cmp.Or(v1alpha1.ObjectName(o.agent), session.Spec.AgentName)
	session.Spec.Thinking = cmp.Or(v1alpha1.ThinkingLevel(o.thinking), session.Spec.Thinking)
	if o.ttl != 0 {
		session.Spec.TTLSecondsAfterIdle = new(int32(o.ttl.Seconds()))
	}
	var agent v1alpha1.Agent
	if name := string(session.Spec.AgentName); name != "" {
		if err := c.Get(ctx, c.key(name), &agent); err != nil {
			return nil, fmt.Errorf("%w; apply the Agent, or name another with --agent", err)
		}
	}
	if has := session.Status.Engine; o.engine != "" && has != "" && has != o.engine {
		return nil, fmt.Errorf("session/%s keeps the engine %s; name a new Session, or leave out --engine", session.Name, has)
	}
	if err := o.chooseModel(command, c, session, agent.Spec.Model); err != nil {
		return nil, err
	}
	if err := piloopclient.SetEngine(ctx, c, o.engine); err != nil {
		return nil, err
	}
	if err := c.consent(command, o.unconfined); err != nil {
		return nil, err
	}
	return session, o.saveSession(command, c, before, session)
}

// send sees its request through, or a Ctrl-C could leave a Turn that nobody cancels.
func (o *sessionOptions) send(ctx context.Context, c *connection, session *v1alpha1.Session, spec v1alpha1.TurnSpec) (*v1alpha1.Turn, error) {
	spec.SessionName, spec.Verify = v1alpha1.ObjectName(session.Name), o.verify
	if o.timeout != 0 {
		spec.Timeout = &metav1.Duration{Duration: o.timeout}
	}
	turn := &v1alpha1.Turn{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, GenerateName: session.Name + "-"}, Spec: spec}
	return turn, c.Create(context.WithoutCancel(ctx), turn)
}

// saveSession creates or updates the Session, and gives a new one its repository.
func (o *sessionOptions) saveSession(command *cobra.Command, c *connection, before, session *v1alpha1.Session) error {
	ctx := command.Context()
	switch c.seat().mark(session); {
	case o.repo.location == "" && session.UID == "":
		if err := c.Create(ctx, session); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return c.Get(ctx, c.key(session.Name), session) // Another command was quicker.
	case o.repo.location == "":
		return c.Patch(ctx, session, client.MergeFrom(before))
	case session.UID != "":
		return fmt.Errorf("session/%s has its workspace already; leave out --repo to go on there, or name a new Session", session.Name)
	}
	repository, snapshot, err := o.repo.resolve(ctx)
	if err != nil {
		return err
	}
	session.Spec.Workspace.Repositories = []v1alpha1.Repository{repository}
	if snapshot == nil {
		return c.Create(ctx, session)
	}
	defer snapshot.Close()
	if err := c.Create(ctx, session); err != nil {
		return err
	}
	return c.upload(command, session, snapshot)
}

// findSession returns the Session that the flags mean, which has no UID if it is yet to be created.
func (o *sessionOptions) findSession(ctx context.Context, c *connection) (session *v1alpha1.Session, err error) {
	session = &v1alpha1.Session{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: o.session}}
	if o.resume {
		if session.Name, err = c.recentSession(ctx); err != nil {
			return nil, err
		}
	}
	if session.Name == "" {
		session.GenerateName = "run-"
		return session, nil
	}
	err = client.IgnoreNotFound(c.Get(ctx, c.key(session.Name), session))
	if session.DeletionTimestamp != nil {
		err = fmt.Errorf("session/%s is being deleted; wait for that, or use another", session.Name)
	}
	return session, err
}

// chooseModel applies the model flags to this Session alone. It changes the default model of
// nobody else, unless there was none.
func (o *sessionOptions) chooseModel(command *cobra.Command, c *connection, session *v1alpha1.Session, agentsModel string) error {
	flags, chosen := o.model, o.model != models.Flags{}
	if !chosen && c.dir == "" {
		return nil // A cluster's Settings are its administrator's, and its keys are not in this terminal.
	}
	ctx, settings := command.Context(), &v1alpha1.Settings{}
	err := c.Get(ctx, client.ObjectKey{Name: v1alpha1.SettingsName}, settings)
	if apierrors.IsForbidden(err) && flags == (models.Flags{Model: flags.Model}) {
		session.Spec.Model = flags.Model // If Settings lack it, the Turn names those that they have.
		return nil
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	name := cmp.Or(flags.Model, session.Spec.Model, agentsModel)
	if flags == (models.Flags{ContextWindow: flags.ContextWindow}) && chosen && models.Select(&settings.Spec, name) != nil {
		flags.Model = name // The window is for the model that the Session has.
	}
	if chosen || settings.UID == "" {
		if settings, name, err = flags.Save(ctx, c, os.Getenv, false); err != nil {
			return err
		}
	}
	if chosen {
		session.Spec.Model = name
	}
	if model := models.Select(&settings.Spec, name); model != nil {
		return c.refresh(command, settings, *model)
	}
	return nil
}
