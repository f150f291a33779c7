// Command demo has real Pi fix a failing test in a two-turn conversation, with a scripted model.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"al.essio.dev/pkg/shellescape"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var project = map[string]string{
	"leap.sh": `# is_leap YEAR succeeds if the year has a 29 February.
is_leap() {
	[ $(($1 % 4)) -eq 0 ]
}
`,
	"test.sh": `. ./leap.sh
for year in 1996 2000 2024; do is_leap $year || { echo "FAIL: $year is a leap year"; exit 1; }; done
for year in 1900 2023 2100; do is_leap $year && { echo "FAIL: $year is not a leap year"; exit 1; }; done
echo PASS
`,
}

func script(model *scripted.Model) (prompts []string) {
	return []string{
		model.On("The test fails. Find out why.",
			scripted.Bash("sh test.sh"),
			scripted.Use("read", map[string]any{"path": "leap.sh"}),
			scripted.Say("is_leap takes every fourth year. ", "It misses the rule for centuries, which need to divide by 400.")),
		model.On("Fix it, and run the test again.",
			scripted.Use("edit", map[string]any{"path": "leap.sh", "edits": []map[string]string{{
				"oldText": "[ $(($1 % 4)) -eq 0 ]",
				"newText": "[ $(($1 % 4 == 0 && ($1 % 100 != 0 || $1 % 400 == 0))) -eq 1 ]",
			}}}),
			scripted.Bash("sh test.sh"),
			scripted.Say("I added the rule for centuries, ", "and the test passes.")),
	}
}

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	fmt.Println("The model in this demo is a script on loopback, so it needs no key.")
	fmt.Println("Pi, its tools, the API server and SQLite are real.")
	model := scripted.Start()
	defer model.Close()
	home, err := os.MkdirTemp("", "piloop-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)

	flags := []string{"--model", "scripted", "--base-url", model.URL()}
	show(append([]string{"piloop", "up"}, flags...))
	server, err := rig.NewHost(rig.Binary(), home).Up(flags...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()

	session := rig.NewSession("demo")
	if err := server.OpenSession(ctx, session); err != nil {
		return err
	}
	fmt.Println("Created session/demo, and put leap.sh and test.sh in its work directory.")
	for name, content := range project {
		if err := os.WriteFile(filepath.Join(session.Status.WorkDir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	for _, prompt := range script(model) {
		if err := piloop(server, "run", "-o", "text", "--session", "demo", prompt); err != nil {
			return err
		}
	}
	if err := resources(ctx, server); err != nil {
		return err
	}
	if err := piloop(server, "logs", "session/demo"); err != nil {
		return err
	}

	show([]string{"sh", "test.sh"})
	test := exec.CommandContext(ctx, "sh", "test.sh")
	test.Dir = session.Status.WorkDir
	test.Stdout = os.Stdout
	return test.Run()
}

func show(command []string) { fmt.Printf("\n$ %s\n", shellescape.QuoteCommand(command)) }

func piloop(server *rig.Server, args ...string) error {
	show(append([]string{"piloop"}, args...))
	command := server.Command(args...)
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	return command.Run()
}

// resources prints the server's own tables, as kubectl does, which need not be installed.
func resources(ctx context.Context, server *rig.Server) error {
	api := discovery.NewDiscoveryClientForConfigOrDie(server.Config).RESTClient()
	for _, resource := range []string{"settings", "nodeagents", "sessions", "turns"} {
		body, err := api.Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), resource).
			SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(ctx)
		if err != nil {
			return err
		}
		var table metav1.Table
		if err := json.Unmarshal(body, &table); err != nil {
			return err
		}
		fmt.Printf("\nAs `kubectl get %s` shows them:\n", resource)
		if err := printTable(table); err != nil {
			return err
		}
	}
	return nil
}

func printTable(table metav1.Table) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	var heading metav1.TableRow
	for _, column := range table.ColumnDefinitions {
		heading.Cells = append(heading.Cells, strings.ToUpper(column.Name))
	}
	for _, row := range append([]metav1.TableRow{heading}, table.Rows...) {
		for i, cell := range row.Cells {
			if cell == nil {
				cell = ""
			}
			if table.ColumnDefinitions[i].Priority == 0 {
				fmt.Fprint(out, cell, "\t")
			}
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}
