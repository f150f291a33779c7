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
	flags.BoolVarP(&o.resume, "continue", "c", false,
		"use the Session of the last run: in this terminal, else in this directory, else anywhere")
	flags.StringVar(&o.agent, "agent", "", "the Session's Agent from now on")
	flags.StringVar(&o.thinking, "thinking", "",
		"how much the Session's model thinks from now on: "+strings.Join(engine.ThinkingLevels, ", ")+" (default medium)")
	flags.DurationVar(&o.timeout, "timeout", 0, "the longest that the Turn may run (default 30m)")
	flags.DurationVar(&o.ttl, "ttl", 0,
		"delete the Session, with its files and events, once it has been idle for so long (default never)")
	flags.StringVar(&o.repo.location, "repo", "",
		"give a new Session a copy of this git checkout, with its uncommitted changes, or a clone of this URL")
	flags.StringVar(&o.repo.secret, "repo-secret", "", "the Secret with the repository's credential, for the clone and for piloop push")
	flags.StringVar(&o.verify, "verify", "", "a command that must exit with 0, after the agent's answer, for the Turn to succeed")
	flags.BoolVar(&o.unconfined, "allow-unconfined", false,
		"record in Settings that agents may run on a machine that cannot confine them")
	command.MarkFlagsMutuallyExclusive("session", "continue")
	command.MarkFlagsMutuallyExclusive("repo", "continue")
	completeFlag(command, "session", o.target.completeNames(anySession))
	completeFlag(command, "agent", o.target.completeNames(agents))
	completeFlag(command, "model", o.target.completeNames(modelNames))
	completeFlag(command, "thinking", cobra.FixedCompletions(engine.ThinkingLevels, cobra.ShellCompDirectiveNoFileComp))
}

func (o *sessionOptions) validate() error {
	levelInModelName := o.model.CutLevel()
	o.thinking = cmp.Or(o.thinking, levelInModelName)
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

// message returns the Turn that the flags describe.
func (o *sessionOptions) message(prompt string) piloopclient.Message {
	return piloopclient.Message{Prompt: prompt, Verify: o.verify, Timeout: o.timeout}
}

// prepareSession returns the Session that the flags describe, created or updated if need be.
// It checks all that it can before it saves the Session. The client lock must be held.
func (o *sessionOptions) prepareSession(c *connection) (*v1alpha1.Session, error) {
	ctx := c.command.Context()
	session, err := o.findSession(ctx, c)
	if err != nil {
		return nil, err
	}
	before := session.DeepCopy()
	o.applyFlags(&session.Spec)
	agentModel, err := c.modelOfAgent(ctx, string(session.Spec.AgentName))
	if err != nil {
		return nil, err
	}
	if kept := session.Status.Engine; o.engine != "" && kept != "" && kept != o.engine {
		return nil, fmt.Errorf("session/%s keeps the engine %s; name a new Session, or leave out --engine", session.Name, kept)
	}
	if err := o.chooseModel(ctx, c, session, agentModel); err != nil {
		return nil, err
	}
	if err := piloopclient.SetEngine(ctx, c, o.engine); err != nil {
		return nil, err
	}
	if err := c.ensureConsent(ctx, o.unconfined); err != nil {
		return nil, err
	}
	if err := o.saveSession(ctx, c, before, session); err != nil {
		return nil, err
	}
	return session, nil
}

// findSession returns the Session that the flags name. It has no UID if it is yet to be created.
func (o *sessionOptions) findSession(ctx context.Context, c *connection) (*v1alpha1.Session, error) {
	name := o.session
	if o.resume {
		recent, err := c.recentSession(ctx)
		if err != nil {
			return nil, err
		}
		name = recent
	}
	session := piloopclient.NewSession(c.key(name), "run")
	if name == "" {
		return session, nil
	}
	if err := c.Get(ctx, c.key(name), session); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if session.DeletionTimestamp != nil {
		return nil, fmt.Errorf("session/%s is being deleted; wait for that, or use another", name)
	}
	return session, nil
}

// applyFlags changes only the fields whose flags were given.
func (o *sessionOptions) applyFlags(spec *v1alpha1.SessionSpec) {
	if o.agent != "" {
		spec.AgentName = v1alpha1.ObjectName(o.agent)
	}
	if o.thinking != "" {
		spec.Thinking = v1alpha1.ThinkingLevel(o.thinking)
	}
	if o.ttl != 0 {
		spec.TTLSecondsAfterIdle = new(int32(o.ttl.Seconds()))
	}
}

// modelOfAgent returns the model that the Agent names. It fails if the Agent does not exist.
func (c *connection) modelOfAgent(ctx context.Context, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	var agent v1alpha1.Agent
	if err := c.Get(ctx, c.key(name), &agent); err != nil {
		return "", fmt.Errorf("%w; apply the Agent, or name another with --agent", err)
	}
	return agent.Spec.Model, nil
}

// chooseModel applies the model flags to this Session alone. It sets the default model only if there are no Settings yet.
func (o *sessionOptions) chooseModel(ctx context.Context, c *connection, session *v1alpha1.Session, agentModel string) error {
	hasFlags := o.model != models.Flags{}
	if !hasFlags && !c.isLocal() {
		return nil // A cluster's Settings belong to its administrator, and its keys are not in this terminal.
	}
	settings := &v1alpha1.Settings{}
	err := c.Get(ctx, piloopclient.SettingsKey, settings)
	onlyName := o.model == models.Flags{Model: o.model.Model}
	if apierrors.IsForbidden(err) && onlyName {
		session.Spec.Model = o.model.Model // If Settings lack this model, the Turn's failure lists the models that they have.
		return nil
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}

	name := cmp.Or(o.model.Model, session.Spec.Model, agentModel)
	if hasFlags || settings.UID == "" {
		settings, name, err = o.modelFlagsFor(settings, name).Save(ctx, c, os.Getenv, false)
		if err != nil {
			return err
		}
	}
	if hasFlags {
		session.Spec.Model = name
	}
	model := models.Select(&settings.Spec, name)
	if model == nil {
		return nil
	}
	return c.restartIfStale(ctx, settings, *model)
}

// modelFlagsFor makes a lone --context-window apply to the model that the Session has, and not to the default model.
func (o *sessionOptions) modelFlagsFor(settings *v1alpha1.Settings, current string) models.Flags {
	flags := o.model
	onlyWindow := flags.ContextWindow != 0 && flags == models.Flags{ContextWindow: flags.ContextWindow}
	if onlyWindow && models.Select(&settings.Spec, current) != nil {
		flags.Model = current
	}
	return flags
}

// saveSession creates or updates the Session, and gives a new Session its repository.
func (o *sessionOptions) saveSession(ctx context.Context, c *connection, before, session *v1alpha1.Session) error {
	c.caller().mark(session)
	exists := session.UID != ""
	hasRepo := o.repo.location != ""
	switch {
	case exists && hasRepo:
		return fmt.Errorf("session/%s has its workspace already; leave out --repo to go on there, or name a new Session", session.Name)
	case exists:
		return c.Patch(ctx, session, client.MergeFrom(before))
	case hasRepo:
		return c.createWithRepository(ctx, session, o.repo)
	}
	return c.CreateOrGetSession(ctx, session)
}
