package e2e

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/storage/sqlitefile"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/scripted"
)

var _ = Describe("piloop up, with Pi,", func() {
	It("serves stock kubectl", func() {
		turn := shared.converse(v1alpha1.SessionSpec{}, script())[0]
		Expect(shared.kubectl("version")).To(ContainSubstring("+piloop"))
		Expect(shared.kubectl("get", "piloop")).
			To(have.Words("settings.piloop.dev/default", "nodeagent.piloop.dev/local", "1.11.0", "turn.piloop.dev/"+turn.Name))
		Expect(shared.kubectl("get", "pset,pag,sess,trn,pna", "-o", "wide")).To(ContainSubstring("The agent gave its answer."))
		Expect(shared.kubectl("get", "turns", "-o", "name", "--field-selector",
			"status.phase=Succeeded,spec.sessionName="+turn.SessionKey().Name)).
			To(Equal("turn.piloop.dev/" + turn.Name + "\n"))
		Expect(shared.kubectl("describe", "turn", turn.Name)).To(have.Words("completed", "Events:"))
		Expect(shared.kubectl("explain", "turn.spec.startTimeout")).To(ContainSubstring("may wait to start"))
		Expect(fails(kubectl(shared.Host, manifest("Session", "typo", map[string]string{"agent": "x"}), "apply", "-f", "-"))).
			To(ContainSubstring(`unknown field "spec.agent"`))
	})

	It("makes Settings that refer to a key in its environment", func() {
		c := up(newHost("OPENROUTER_API_KEY=" + dummyKey))
		c.kubectl("wait", "--for=condition=Ready", "settings/default")
		Expect(c.kubectl("get", "settings", "-o", "yaml")).
			To(And(have.Words("${OPENROUTER_API_KEY}", "https://openrouter.ai/api/v1"), Not(ContainSubstring(dummyKey))))
	})
})

var _ = onBuiltin("piloop up", func() {
	It("says where its kubeconfig is and what to type, and keeps its files private", func() {
		Expect(shared.Output()).To(have.Words("export KUBECONFIG="+shared.Kubeconfig(), "piloop run", "Model:      none"))
		Expect(os.Stat(shared.DataDir())).To(HaveField("Mode()", os.ModeDir|0o700))
		for _, name := range []string{"kubeconfig", "server.pem", "state.db", "events.db"} {
			Expect(os.Stat(filepath.Join(shared.DataDir(), name))).To(HaveField("Mode()", os.FileMode(0o600)), name)
		}
	})

	It("selects Turns by their fields as they are now, in one namespace or in all", func() {
		name := unique("selected")
		shared.kubectl("create", "namespace", name)
		turns := shared.converse(v1alpha1.SessionSpec{}, script(), script())
		session := turns[0].SessionKey().Name
		succeeds(kubectl(shared.Host, manifest("Turn", "elsewhere", turns[0].Spec), "apply", "-n", name, "-f", "-"))
		shared.kubectl("delete", "turn", turns[1].Name)
		names := func(selector string, flags ...string) string {
			return shared.kubectl(append([]string{"get", "turns", "-o", "jsonpath={.items[*].metadata.name}",
				"--field-selector", "spec.sessionName=" + session + selector}, flags...)...)
		}
		Expect([]string{names(""), names("", "-A"), names(",status.phase=Running"),
			names(",status.phase!=Succeeded", "-A"), names("", "-l", "a=b")}).
			To(Equal([]string{turns[0].Name, turns[0].Name + " elsewhere", "", "elsewhere", ""}))
		Expect(shared.kubectl("get", "turns", "-n", name, "-o", "name", "--field-selector", "status.phase=Pending,status.nodeName=")).
			To(Equal("turn.piloop.dev/elsewhere\n"))
		shared.kubectl("delete", "turns", "-n", name, "--field-selector", "spec.sessionName="+session)
	})

	DescribeTable("lets a server-side apply change a running Turn, and leaves its finalizer", func(owner string, create ...string) {
		name := unique("applied")
		hold := make(chan struct{})
		defer close(hold)
		spec := v1alpha1.TurnSpec{SessionName: v1alpha1.ObjectName(shared.newSession().Name), Prompt: script(scripted.Reply{Hold: hold})}
		succeeds(kubectl(shared.Host, manifest("Turn", name, spec), append(create, "-f", "-")...))
		shared.kubectl("wait", "--for=jsonpath={.status.phase}=Running", "--timeout=1m", "turn/"+name)
		Expect(shared.kubectl("get", "turn", name, "--show-managed-fields", "-o",
			`jsonpath={.metadata.managedFields[?(@.manager!="piloop")].manager}`)).To(Equal(owner))

		spec.TTLSecondsAfterFinished = new(int32(3600))
		Expect(succeeds(kubectl(shared.Host, manifest("Turn", name, spec), "apply", "--server-side", "-f", "-"))).
			To(ContainSubstring("applied"))
		Expect(shared.kubectl("get", "turn", name, "-o", "jsonpath={.spec.ttlSecondsAfterFinished} {.metadata.finalizers[*]}")).
			To(Equal("3600 " + v1alpha1.FinalizerProcesses))
	},
		Entry("that was created", "kubectl-create", "create"),
		Entry("that was applied", "kubectl-client-side-apply", "apply"),
		Entry("that was applied on the server", "kubectl", "apply", "--server-side"))

	It("gives a new watch its initial state after writes that have raced", func() {
		c := up(newHost())
		for round := range 40 {
			var writers errgroup.Group
			for i := range 2 + round%3 {
				writers.Go(func() error {
					return c.Create(ctx, &corev1.ConfigMap{
						ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("c", round, "-", i)},
					})
				})
			}
			Expect(writers.Wait()).To(Succeed())
			watcher, err := c.Watch(ctx, &v1alpha1.AgentList{}, &client.ListOptions{Raw: &metav1.ListOptions{
				SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
			}})
			Expect(err).NotTo(HaveOccurred())
			Expect(<-watcher.ResultChan()).To(HaveField("Type", watch.Bookmark))
			watcher.Stop()
		}
	})

	It("has namespaces, and does not delete one around its contents", func() {
		session := manifest("Session", "s", struct{}{})
		Expect(fails(kubectl(shared.Host, session, "apply", "-n", "team", "-f", "-"))).To(ContainSubstring(`namespaces "team" not found`))
		shared.apply("{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n---\n" +
			"{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: team}, stringData: {a: b}}")
		Expect(shared.kubectl("get", "secret", "s", "-n", "team", "-o", "jsonpath={.data.a}")).To(Equal("Yg=="))
		succeeds(kubectl(shared.Host, session, "apply", "-n", "team", "-f", "-"))
		Expect(fails(kubectl(shared.Host, "", "delete", "namespace", "team"))).To(ContainSubstring("kubectl delete sessions --all -n team"))
		shared.kubectl("delete", "sessions,secrets", "--all", "-n", "team")
		shared.kubectl("delete", "namespace", "team")
	})

	It("rejects another sandbox and a literal key at kubectl apply", func() {
		spec := v1alpha1.SettingsSpec{
			Sandbox: v1alpha1.Sandbox{Provider: "docker"}, Models: []v1alpha1.Model{{Name: "m", BaseURL: "http://h", APIKey: "sk-literal"}},
		}
		Expect(fails(kubectl(shared.Host, manifest("Settings", "default", spec), "apply", "-f", "-"))).
			To(have.Words("pi_sandbox_provider_not_supported", "spec.models[0].apiKey"))
	})

	It("refuses a second server in the same directory, and leaves the first alone", func() {
		Expect(fails(shared.Command("up"))).To(have.Words("already running", "piloop down", shared.DataDir()))
		Expect(shared.converse(v1alpha1.SessionSpec{}, script())[0]).To(have.Succeeded())
	})

	It("keeps everything across a restart, restores its CRDs, and prints no error", func() {
		c := up(newHost(), modelFlags()...)
		session := c.newSession()
		first := script()
		second := script()
		turn := c.run(session, first)
		before := c.eventsOf(turn)
		kubeconfig := c.kubectl("config", "view", "--raw")
		c.kubectl("patch", "crd", "turns.piloop.dev", "--type=json", "-p",
			`[{"op":"remove","path":"/spec/versions/0/additionalPrinterColumns"}]`)
		watching := start(kubectl(c.Host, "", "get", "turns", "--watch"))
		Eventually(watching.Out.Contents).Should(ContainSubstring(turn.Name))
		succeeds(c.Command("down"))
		Expect(c.Stop()).To(Succeed())
		Expect(c.Output()).NotTo(ContainSubstring("ERROR"))

		c = up(c.Host)
		Expect(c.kubectl("config", "view", "--raw")).To(Equal(kubeconfig))
		Expect(c.kubectl("get", "turns")).To(have.Words("PHASE", "Succeeded"))
		Expect(c.eventsOf(turn)).To(Equal(before))
		Expect(c.run(session, second)).To(have.Succeeded())
		Expect(model.Requests(first)).To(HaveLen(1))
		Expect(model.Requests(second)[0].Body).To(ContainSubstring(first))
	})

	It("moves to another port if its old one is taken", func() {
		c := up(newHost())
		Expect(c.Stop()).To(Succeed())
		squatter, err := new(net.ListenConfig).Listen(ctx, "tcp", strings.TrimPrefix(c.Config.Host, "https://"))
		Expect(err).NotTo(HaveOccurred())
		defer squatter.Close()
		Expect(up(c.Host).kubectl("get", "namespaces")).To(ContainSubstring("default"))
	})

	DescribeTable("refuses data from a newer version", func(file string) {
		host := newHost()
		Expect(os.MkdirAll(host.DataDir(), 0o700)).To(Succeed())
		db, err := sql.Open("sqlite3", sqlitefile.DSN(filepath.Join(host.DataDir(), file)))
		Expect(err).NotTo(HaveOccurred())
		defer db.Close()
		Expect(db.ExecContext(ctx, "PRAGMA user_version = 99")).Error().NotTo(HaveOccurred())

		for _, command := range [][]string{{"up"}, {"run", "Hello."}} {
			Expect(fails(host.Command(command...))).To(have.Words(file, "newer piloop", "upgrade"))
		}
	}, Entry(nil, "state.db"), Entry(nil, "events.db"))

	It("exits when idle, but not while a Turn runs", func() {
		c := up(newHost(), append(modelFlags(), "--idle-timeout=3s")...)
		turn := c.send(c.newSession(), script(scripted.Bash("sleep 5"), scripted.Say("Slept.")))
		Eventually(c.Exited()).Should(BeClosed())
		Expect(up(c.Host).finished(turn.Name)).To(have.Succeeded())
	})
})
