package cli

import (
	"cmp"
	"context"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/ui/transcript"
)

const (
	minNodeVersion = "v22.19.0"

	nodeReportTimeout  = time.Minute
	nodeReportInterval = 50 * time.Millisecond
)

func newDoctor() *cobra.Command {
	var target target
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check everything that a Turn needs, and say how to repair it",
		Long: `Check the engine, git, confinement and the data directory, and that each model in Settings
answers and can call a tool. For that it runs one short Turn on each, which costs a few thousand tokens.
Below each model are the values in force, and where each comes from.`,
		Example: "  piloop doctor",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			d := &doctor{command: command}
			d.checkAll(&target)
			if d.failed {
				return errReported
			}
			return nil
		},
	}
	target.addFlags(command)
	return command
}

// doctor prints one line for each check.
type doctor struct {
	command *cobra.Command
	api     *connection
	failed  bool
}

func (d *doctor) print(status, subject, finding string) {
	text := strings.ReplaceAll(transcript.Safe(subject+": "+finding), "\n", "\n      ")
	fmt.Fprintf(d.command.OutOrStdout(), "%-4s  %s\n", status, text)
}

func (d *doctor) pass(subject, finding string) { d.print("ok", subject, finding) }
func (d *doctor) warn(subject, finding string) { d.print("warn", subject, finding) }
func (d *doctor) skip(subject, finding string) { d.print("-", subject, finding) }

func (d *doctor) fail(subject, finding string) {
	d.failed = true
	d.print("FAIL", subject, finding)
}

// report prints the error if there is one, and otherwise the finding.
func (d *doctor) report(subject, finding string, err error) {
	if err != nil {
		d.fail(subject, err.Error())
	} else {
		d.pass(subject, finding)
	}
}

func (d *doctor) checkAll(target *target) {
	ctx := d.command.Context()
	api, err := target.connectToWork(d.command)
	if err != nil {
		d.fail("server", err.Error())
		return
	}
	d.api = api
	settings, settingsErr := d.loadSettings(ctx)
	api.unlock()
	d.pass("server", api.server)
	if engine := engines.Capabilities(engineOf(settings)); api.isLocal() && engine.Program != "" {
		version, err := nodeVersion(ctx, engine.Title)
		d.report(engine.Title+"'s runtime", "Node "+version, err)
	}

	if apierrors.IsForbidden(settingsErr) {
		d.skip("nodes and Settings", "not checked, since you may not read them")
		d.checkModel(ctx, "the default model", "")
		return
	}
	anyNodeWorks := d.checkNodes(ctx, settings)
	d.report("Settings", "found", settingsErr)
	if settingsErr != nil {
		return
	}
	for _, model := range settings.Spec.Models {
		if anyNodeWorks {
			d.checkModel(ctx, "model "+model.Name, model.Name)
		} else {
			d.skip("model "+model.Name, "not tried, since no node can run a Turn")
		}
		d.printValues(ctx, model.Name)
	}
}

// loadSettings prepares the Settings and the local server as `piloop run` would. With an error it returns Settings too,
// which may be empty, so that the other checks can go on.
func (d *doctor) loadSettings(ctx context.Context) (*v1alpha1.Settings, error) {
	if !d.api.isLocal() {
		settings := &v1alpha1.Settings{}
		err := d.api.Get(ctx, piloopclient.SettingsKey, settings)
		return settings, err
	}
	settings, _, err := models.Flags{}.Save(ctx, d.api, os.Getenv, false)
	if err != nil {
		return cmp.Or(settings, &v1alpha1.Settings{}), err
	}
	return settings, d.api.restartIfStale(ctx, settings, settings.Spec.Models...)
}

func (d *doctor) checkModel(ctx context.Context, subject, name string) {
	err := d.api.probeModel(ctx, name)
	d.report(subject, "answers, and can call a tool", err)
}

// printValues shows the values in force for a model. Call it after the model's Turn, which makes the node ask the endpoint for them.
func (d *doctor) printValues(ctx context.Context, name string) {
	var settings v1alpha1.Settings
	if err := d.api.Get(ctx, piloopclient.SettingsKey, &settings); err != nil {
		return // The lines above have already reported on the server.
	}
	table := tabwriter.NewWriter(d.command.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, model := range settings.Status.Models {
		if model.Name != name {
			continue
		}
		for _, value := range model.Values {
			fmt.Fprintf(table, "      %s\t(%s)\t%s\n", value.Name, value.Source, transcript.Safe(value.Value))
		}
	}
	_ = table.Flush() // There is nowhere else to report a failed write.
}

func nodeVersion(ctx context.Context, engineTitle string) (string, error) {
	output, err := exec.CommandContext(ctx, "node", "-p", "process.versions.node").Output()
	version := strings.TrimSpace(string(output))
	if err != nil || semver.Compare("v"+version, minNodeVersion) < 0 {
		return "", fmt.Errorf("%s needs Node %s or later on PATH, which has %s. Install that",
			engineTitle, minNodeVersion[1:], cmp.Or(version, "none"))
	}
	return version, nil
}

// checkNodes reports whether any node can run a Turn.
func (d *doctor) checkNodes(ctx context.Context, settings *v1alpha1.Settings) bool {
	var nodes v1alpha1.NodeAgentList
	err := wait.PollUntilContextTimeout(ctx, nodeReportInterval, nodeReportTimeout, true, func(ctx context.Context) (bool, error) {
		if err := d.api.List(ctx, &nodes); err != nil {
			return false, err
		}
		return len(nodes.Items) > 0 && !slices.ContainsFunc(nodes.Items, d.awaitsReport), nil
	})
	if err != nil {
		d.fail("nodes", fmt.Sprintf("no node agent has reported (%v). Start one", err))
		return false
	}
	anyWorks := false
	for i := range nodes.Items {
		if d.checkNode(&nodes.Items[i], settings) {
			anyWorks = true
		}
	}
	return anyWorks
}

// awaitsReport reports whether the node's status is empty, or was written by an earlier local server.
func (d *doctor) awaitsReport(node v1alpha1.NodeAgent) bool {
	return len(node.Status.Conditions) == 0 || d.api.isLocal() && node.Status.PID != d.api.info.PID
}

// checkNode reports whether the node can run a Turn.
func (d *doctor) checkNode(node *v1alpha1.NodeAgent, settings *v1alpha1.Settings) bool {
	ready := node.Status.Condition(v1alpha1.ConditionReady)
	if node.Silent() { // Its checks are out of date.
		d.fail("node "+node.Name, ready.Message)
		return false
	}
	if schedulable := node.Status.Condition(v1alpha1.ConditionSchedulable); schedulable.Status == metav1.ConditionFalse {
		d.warn("node "+node.Name, schedulable.Message)
	}
	for _, dir := range node.Status.Unclaimed {
		d.warn("work directory on "+node.Name, "No Session claims "+dir+". Remove it if you do not need it.")
	}
	engine := node.Status.Engine(engineOf(settings))
	if engine != nil {
		d.reportCheck(node.Name, *engine)
	}
	for _, check := range node.Status.Checks {
		d.reportCheck(node.Name, check)
	}
	for _, protection := range node.Status.Protections {
		d.reportProtection(node.Name, protection, settings.Spec.Sandbox.AllowUnconfined)
	}
	return ready.Status == metav1.ConditionTrue && (engine == nil || engine.Ready)
}

func (d *doctor) reportCheck(node string, check v1alpha1.Check) {
	subject := check.Name + " on " + node
	if check.Ready {
		d.pass(subject, cmp.Or(check.Version, "works"))
	} else {
		d.fail(subject, check.Message)
	}
}

func (d *doctor) reportProtection(node string, protection v1alpha1.Check, allowUnconfined bool) {
	subject := "confinement of " + protection.Name + " on " + node
	switch {
	case protection.Ready:
		d.pass(subject, "active")
	case protection.Name == confine.Files && !allowUnconfined:
		d.fail(subject, protection.Message+" No Turn runs until you pass --allow-unconfined to piloop run.")
	default:
		d.warn(subject, protection.Message)
	}
}
