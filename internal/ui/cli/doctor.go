package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/mod/semver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

const (
	minNodeVersion = "v22.19.0"
	probePrompt    = "This is a check of your tools. Call the ls tool once, and then answer with the word ok."
	probeTimeout   = 2 * time.Minute
)

func newDoctor() *cobra.Command {
	var target target
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check everything that a Turn needs, and say how to repair it",
		Long: `Check the engine, git, confinement and the data directory, and that each model in Settings
answers and can call a tool. For that it runs one short Turn on each, which costs a few thousand tokens.
Under each model stand the values in force, and where each comes from.`,
		Example: "  piloop doctor",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			d := &doctor{command: command}
			if d.examine(&target); d.failed {
				return errReported
			}
			return nil
		},
	}
	target.addFlags(command)
	return command
}

type doctor struct {
	*connection
	command *cobra.Command
	failed  bool
}

func (d *doctor) print(verdict, subject, finding string) {
	fmt.Fprintf(d.command.OutOrStdout(), "%-4s  %s\n", verdict, strings.ReplaceAll(transcript.Safe(subject+": "+finding), "\n", "\n      "))
}

// report prints the error if there is one, and otherwise the finding. It reports whether all is well.
func (d *doctor) report(subject, finding string, err error) bool {
	if err != nil {
		d.failed = true
		d.print("FAIL", subject, err.Error())
	} else {
		d.print("ok", subject, finding)
	}
	return err == nil
}

func (d *doctor) reportCheck(subject string, check v1alpha1.Check) bool {
	if !check.Ready {
		return d.report(subject, "", errors.New(check.Message))
	}
	return d.report(subject, cmp.Or(check.Version, "works"), nil)
}

func (d *doctor) examine(target *target) {
	ctx := d.command.Context()
	var err error
	if d.connection, err = target.connect(d.command, local.ToWork); err != nil {
		d.report("server", "", err)
		return
	}
	settings, err := d.settings()
	d.release()
	d.report("server", d.server, nil)
	if d.dir != "" && settings.Spec.LoopEngine.Provider != v1alpha1.EngineBuiltin {
		version, err := nodeVersion(ctx)
		d.report("Pi's runtime", "Node "+version, err)
	}

	if apierrors.IsForbidden(err) {
		d.print("-", "nodes and Settings", "not checked, since you may not read them")
		d.report("the default model", "answers, and can call a tool", d.probe(ctx, ""))
		return
	}
	nodesWork := d.examineNodes(ctx, settings)
	if !d.report("Settings", "found", err) {
		return
	}
	for _, model := range settings.Spec.Models {
		if nodesWork {
			d.report("model "+model.Name, "answers, and can call a tool", d.probe(ctx, model.Name))
		} else {
			d.print("-", "model "+model.Name, "not tried, since no node can run a Turn")
		}
		d.printValues(ctx, model.Name)
	}
}

// printValues shows what is in force for a model. It comes after the model's Turn, by when its endpoint has been asked.
func (d *doctor) printValues(ctx context.Context, name string) {
	var settings v1alpha1.Settings
	if d.Get(ctx, client.ObjectKey{Name: v1alpha1.SettingsName}, &settings) != nil {
		return // The lines above have told of the server.
	}
	table := tabwriter.NewWriter(d.command.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, model := range settings.Status.Models {
		for _, value := range model.Values {
			if model.Name == name {
				fmt.Fprintf(table, "      %s\t(%s)\t%s\n", value.Name, value.Source, transcript.Safe(value.Value))
			}
		}
	}
	_ = table.Flush() // Like the other lines, these have nowhere else to go.
}

// settings returns them as `piloop run` would have them.
func (d *doctor) settings() (*v1alpha1.Settings, error) {
	ctx, settings := d.command.Context(), &v1alpha1.Settings{}
	if d.dir == "" {
		return settings, d.Get(ctx, client.ObjectKey{Name: v1alpha1.SettingsName}, settings)
	}
	settings, _, err := models.Flags{}.Save(ctx, d, os.Getenv, false)
	if err == nil {
		err = d.refresh(d.command, settings, settings.Spec.Models...)
	}
	return settings, err
}

func nodeVersion(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "node", "-p", "process.versions.node").Output()
	version := strings.TrimSpace(string(output))
	if err != nil || semver.Compare("v"+version, minNodeVersion) < 0 {
		return "", fmt.Errorf("Pi needs Node %s or later on PATH, which has %s. Install that", minNodeVersion[1:], cmp.Or(version, "none")) //nolint:staticcheck // A name.
	}
	return version, nil
}

// examineNodes reports whether any node can run a Turn.
func (d *doctor) examineNodes(ctx context.Context, settings *v1alpha1.Settings) (anyWorks bool) {
	var nodes v1alpha1.NodeAgentList
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := d.List(ctx, &nodes)
		return len(nodes.Items) > 0 && !slices.ContainsFunc(nodes.Items, func(node v1alpha1.NodeAgent) bool {
			return d.dir != "" && node.Status.PID != d.info.PID || len(node.Status.Conditions) == 0 // Not what an earlier server found.
		}), err
	}); err != nil {
		return d.report("nodes", "", fmt.Errorf("no node agent has reported (%w). Start one", err))
	}

	for _, node := range nodes.Items {
		on := func(subject string) string { return subject + " on " + node.Name }
		if node.Silent() { // Its checks are of the past.
			d.report("node "+node.Name, "", errors.New(node.Status.Condition(v1alpha1.ConditionReady).Message))
			continue
		}
		if schedulable := node.Status.Condition(v1alpha1.ConditionSchedulable); schedulable.Status == metav1.ConditionFalse {
			d.print("warn", "node "+node.Name, schedulable.Message)
		}
		for _, dir := range node.Status.Unclaimed {
			d.print("warn", on("work directory"), "No Session claims "+dir+". Remove it if you do not need it.")
		}
		engineWorks := true
		for _, check := range node.Status.Engines {
			if check.Name == cmp.Or(settings.Spec.LoopEngine.Provider, v1alpha1.EnginePi) {
				engineWorks = d.reportCheck(on(check.Name), check)
			}
		}
		for _, check := range node.Status.Checks {
			d.reportCheck(on(check.Name), check)
		}
		for _, protection := range node.Status.Protections {
			switch subject := on("confinement of " + protection.Name); {
			case protection.Ready:
				d.report(subject, "active", nil)
			case protection.Name == confine.Files && !settings.Spec.Sandbox.AllowUnconfined:
				d.report(subject, "", errors.New(protection.Message+" No Turn runs until you pass --allow-unconfined to piloop run."))
			default:
				d.print("warn", subject, protection.Message)
			}
		}
		anyWorks = anyWorks || engineWorks && meta.IsStatusConditionTrue(node.Status.Conditions, v1alpha1.ConditionReady)
	}
	return anyWorks
}

// probe runs a Turn that can only list its own empty directory, and removes it again.
func (d *doctor) probe(ctx context.Context, model string) (err error) {
	fresh := metav1.ObjectMeta{Namespace: d.namespace, GenerateName: "doctor-"}
	agent := &v1alpha1.Agent{ObjectMeta: fresh, Spec: v1alpha1.AgentSpec{Model: model, Tools: []v1alpha1.Tool{{Name: "ls"}}}}
	session, turn := &v1alpha1.Session{ObjectMeta: fresh}, &v1alpha1.Turn{ObjectMeta: fresh}
	for _, object := range []client.Object{agent, session, turn} {
		session.Spec.AgentName = v1alpha1.ObjectName(agent.Name)
		turn.Spec = v1alpha1.TurnSpec{SessionName: v1alpha1.ObjectName(session.Name), Prompt: probePrompt, Timeout: &metav1.Duration{Duration: probeTimeout}}
		turn.Spec.StartTimeout = turn.Spec.Timeout
		if err := d.Create(ctx, object); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, client.IgnoreNotFound(d.Delete(context.WithoutCancel(ctx), object))) }()
	}
	if err := d.Await(ctx, turn, func() bool { return turn.Finished() || needsSomeone(turn) }); err != nil {
		return err
	}
	if turn.Status.Phase != v1alpha1.TurnSucceeded {
		return errors.New(piloopclient.Describe(turn))
	}
	for record, err := range d.Read(ctx, piloopclient.EventsOf(turn)) {
		if event, _ := record.Event(); err != nil || event.Type == events.ToolResult && !event.Failed() {
			return err
		}
	}
	return errors.New("it answers, but called no tool when asked to. Choose a model that supports tools, and check that its server has them turned on")
}
