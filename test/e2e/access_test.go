package e2e

import (
	"crypto/tls"
	"net/http"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/apiserver/aggregation"
	"github.com/piloop/piloop/internal/apiserver/identity"
	"github.com/piloop/piloop/test/gitserver"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// user returns someone who has these ClusterRoles in one namespace.
func (c *cluster) user(namespace string, roles ...string) *rig.Host {
	GinkgoHelper()
	name := unique("user")
	host, err := c.real.Account(namespace, name)
	Expect(err).NotTo(HaveOccurred())
	for _, role := range roles {
		c.kubectl("create", "rolebinding", unique("binding"), "-n", namespace,
			"--clusterrole="+strings.TrimPrefix(role, "clusterrole.rbac.authorization.k8s.io/"),
			"--serviceaccount="+namespace+":"+name)
	}
	return host
}

// aggregatedTo lists the ClusterRoles that a cluster's controller manager would merge into these.
func (c *cluster) aggregatedTo(roles ...string) (names []string) {
	for _, role := range roles {
		names = append(names,
			rig.Lines(c.kubectl("get", "clusterroles", "-o", "name", "-l", "rbac.authorization.k8s.io/aggregate-to-"+role+"=true"))...)
	}
	return names
}

func (c *cluster) roleWith(verbs, resources string) string {
	name := unique("role")
	c.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: " + name + "}, rules: [" +
		"{apiGroups: [piloop.dev, subresources.piloop.dev], verbs: [" + verbs + "], resources: [" + resources + "]}]}")
	return name
}

var _ = inCluster("access", func() {
	It("to a transcript takes sessions/log in its namespace, and the proxy grants nothing by itself", func() {
		session := shared.newSession()
		team := unique("team")
		turn := shared.run(session, does("echo work >file"))
		shared.kubectl("create", "namespace", team)
		logs := []string{"logs", "-n", "default", "session/" + session.Name}

		viewer := shared.user("default", shared.aggregatedTo("view")...)
		Expect(succeeds(viewer.Command(logs...))).To(ContainSubstring(turn.Spec.Prompt))
		Expect(fails(viewer.Command("diff", "session/"+session.Name))).To(ContainSubstring("forbidden"))
		Expect(fails(viewer.Command("run", "Hello."))).To(ContainSubstring("forbidden"))

		without := shared.user("default", shared.roleWith("get, list, watch", "sessions, turns, sessions/proxy"))
		for _, user := range []*rig.Host{without, shared.user(team, shared.aggregatedTo("view", "edit")...)} {
			Expect(fails(user.Command(logs...))).To(have.Words("forbidden", "sessions/log"))
		}
		for _, subresource := range []string{"log", "diff", "files"} {
			Expect(fails(without.Kubectl("get", "--raw", v1alpha1.SubresourcePath("default", session.Name, "proxy/"+subresource)))).
				To(have.Words("Forbidden", "sessions/"+subresource))
		}
	})

	It("as an editor of one namespace is enough for every command, and Secrets are opened to the nodes one namespace at a time", func() {
		team, name := unique("team"), unique("session")
		shared.kubectl("create", "namespace", team)
		editor := shared.user(team, shared.aggregatedTo("view", "edit")...)
		piloop := func(line string) string {
			return sh(newCheckout("echo 1 >file"), "KUBECONFIG="+editor.Kubeconfig()+" $PILOOP -n "+team+" "+line)
		}
		piloop("run --repo . --model large --session " + name + " " + does("echo 2 >app/file"))
		Expect(piloop("diff session/" + name + " | git apply; cat file")).To(Equal("2"))
		Expect(piloop("cp session/" + name + ":app/file copy; cat copy")).To(Equal("2"))
		model.On(doctorPrompt, scripted.Use("ls", map[string]any{}), scripted.Say("ok"))
		Expect(piloop("doctor")).To(have.Words("you may not read them", "ok    the default model"))
		Expect(fails(editor.Kubectl("patch", "session", name, "-n", team, "--subresource=status", "--type=merge", "-p", "{}"))).
			To(ContainSubstring("Forbidden"))

		session := rig.NewSession(unique("session"))
		session.Namespace = team
		session.Spec.Env = []v1alpha1.NamedValue{
			fromSecret("TOKEN", shared.secret(team, "token", map[string]string{"key": "dummy-token"}), "key"),
		}
		Expect(shared.Create(ctx, session)).To(Succeed())
		turn := shared.send(session, script())
		shared.await(turn, have.Waiting(reason.AccessDenied, "kubectl create rolebinding"))
		_, remedy, _ := strings.Cut(turn.Status.Condition(v1alpha1.ConditionFinished).Message, "kubectl ")
		succeeds(shared.Kubectl(strings.Fields(remedy)...))
		shared.await(turn, have.Succeeded())
	})

	It("of a node agent ends at what is its own", func() {
		own := shared.real.Nodes[0]
		other := shared.real.Nodes[1]
		mine, theirs := shared.sessionOn(own), shared.sessionOn(other)
		patch := func(object, patch string, flags ...string) []string {
			return append([]string{"patch", object, "--type=merge", "-p", patch}, flags...)
		}
		const label = `{"metadata":{"labels":{"a":"b"}}}`
		succeeds(own.Host.Kubectl(patch("session/"+mine.Name, label)...))
		Expect(fails(own.Host.Kubectl(patch("session/"+mine.Name, `{"spec":{"stopped":true}}`)...))).
			To(ContainSubstring("may change no spec"))
		Expect(fails(own.Host.Kubectl(patch("session/"+theirs.Name, label)...))).To(ContainSubstring("its own node's"))
		Expect(fails(own.Host.Kubectl("delete", "turn", shared.run(mine, script()).Name))).To(ContainSubstring("may delete nothing"))
		for _, made := range []string{manifest("Session", "own", struct{}{}),
			manifest("Turn", "own", v1alpha1.TurnSpec{SessionName: v1alpha1.ObjectName(theirs.Name), Prompt: "Hello."})} {
			Expect(fails(kubectl(own.Host, made, "create", "-f", "-"))).To(ContainSubstring("only the Session and the Turn of a subagent"))
		}
		for _, name := range []string{"nodeagent/" + other.Node, "lease/piloop-node-" + other.Node, "lease/piloop-controller"} {
			Eventually(func() string { // The object may change between the two commands.
				current := shared.kubectl("get", name, "-n", v1alpha1.SystemNamespace, "-o", "json")
				if strings.HasPrefix(name, "nodeagent/") {
					path := "/apis/piloop.dev/v1alpha1/nodeagents/" + other.Node + "/status"
					return fails(kubectl(own.Host, current, "replace", "--raw", path, "-f", "-"))
				}
				return fails(kubectl(own.Host, current, "replace", "-f", "-"))
			}).Should(ContainSubstring("its own node's"))
		}
		for _, question := range []string{"list secrets -n default", "get secrets -n kube-system", "create agents",
			"delete sessions", "patch apiservices", "get sessions --subresource=log"} {
			Expect(fails(own.Host.Kubectl(strings.Fields("auth can-i "+question)...))).To(HavePrefix("no"), question)
		}
		// It asks for a new controller's certificate only when its cache is behind.
		succeeds(own.Host.Kubectl("get", "apiservice", aggregation.APIService().GetName()))
		Expect(shared.output(mine, attempts(map[string]string{"read the node's token": "cat " + own.Host.Kubeconfig()}))).
			To(Equal("tried\n"))
	})

	It("that a policy of the cluster's denies to a node shows in the Turn", func() {
		name := unique("frozen")
		policy := `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: ` + name + `}, spec: {
			matchConstraints: {resourceRules: [{apiGroups: [piloop.dev], apiVersions: ["*"], operations: [UPDATE], resources: [turns]}]},
			validations: [{expression: "object.spec.sessionName != '` + name + `'", message: Turns are frozen}]}}` + "\n---\n" +
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: ` + name + `},
			spec: {policyName: ` + name + `, validationActions: [Deny]}}`
		shared.apply("---\n" + strings.ReplaceAll(policy, "\t", " "))
		turn := shared.send(rig.NewSession(name), script())
		Eventually(func() error {
			return shared.Kubectl("label", "turn", turn.Name, "--overwrite", "probe="+unique("p")).Run()
		}).ShouldNot(Succeed())
		shared.apply(manifest("Session", name, struct{}{}))
		shared.await(turn, have.Waiting(reason.AccessDenied, "Turns are frozen"))
		shared.kubectl("delete", "validatingadmissionpolicybinding", name)
		Expect(shared.finished(turn.Name)).To(have.Succeeded())
	})

	It("to a node is for the controller alone, and to the controller for those whom the cluster knows", func() {
		node := shared.real.Nodes[0]
		path := logPath(shared.sessionOn(node).Name, "")
		impostor, err := identity.New("piloop-controller", aggregation.ServiceHost)
		Expect(err).NotTo(HaveOccurred())
		for _, certificates := range [][]tls.Certificate{nil, {impostor.Certificate}} {
			stranger := &http.Client{
				Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}},
			}
			get := func(pod *rig.Pod) (int, error) {
				request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+pod.Address+":9443"+path, nil)
				request.Header = http.Header{"X-Remote-User": {"admin"}, "X-Remote-Group": {"system:masters"}}
				response, err := stranger.Do(request)
				if err != nil {
					return 0, err
				}
				return response.StatusCode, response.Body.Close()
			}
			Expect(get(node)).Error().To(HaveOccurred())
			Expect(get(shared.real.Controller)).To(Equal(http.StatusForbidden), "as system:anonymous")
		}
		Expect(shared.kubectl("get", "--raw", path)).To(MatchJSON(`{"data":[],"next_page":null}`))
	})
})

var _ = inCluster("the manifests", func() {
	config := func(path ...string) string { return filepath.Join(append([]string{rig.Root(), "config"}, path...)...) }

	It("pass a server-side dry run with no warning, and discovery has none either", func() {
		for _, source := range [][]string{{"-k", config("default")}, {"-R", "-f", config("samples")}} {
			Expect(stderr(finish(start(shared.Kubectl(append([]string{"apply", "--dry-run=server", "--validate=strict"}, source...)...))))).
				To(BeEmpty())
		}
		Expect(stderr(finish(start(shared.Kubectl("api-resources"))))).To(BeEmpty())
	})

	It("would meet the restricted standard, but for the node's disk and the step that shares it", func() {
		complaints := stderr(finish(start(shared.Kubectl("label", "--dry-run=server", "--overwrite", "namespace",
			v1alpha1.SystemNamespace, "pod-security.kubernetes.io/enforce=restricted"))))
		Expect(rig.Lines(complaints)[1:]).
			To(HaveExactElements(MatchRegexp(`^Warning: piloop-node-.*: restricted volume types, runAsNonRoot != true, runAsUser=0$`)))
		const users = "{.spec.template.spec.securityContext.runAsNonRoot} {.spec.template.spec.containers[*].securityContext.runAsUser}"
		Expect(shared.kubectl("get", "daemonset", "piloop-node", "-n", v1alpha1.SystemNamespace, "-o", "jsonpath="+users)).
			To(Equal("true "))
	})
})

var _ = inCluster("the nightly sample", func() {
	It("clones, works, verifies and pushes, with its own account", func() {
		root := tempDir()
		newCheckout("echo 1 >file; git add .; git commit -qm one; git clone -q --bare . " + root + "/app.git")
		server, err := gitserver.Start(root, func() {})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Close)

		c := shared
		sample := filepath.Join(rig.Root(), "config", "samples", "cluster", "nightly.yaml")
		c.kubectl("apply", "-f", sample)
		c.secret("default", "app-git", map[string]string{"ssh-privatekey": server.PrivateKey, "known_hosts": server.KnownHosts})
		var job batchv1.CronJob
		Expect(yaml.Unmarshal([]byte(c.kubectl("get", "cronjob", "nightly", "-o", "yaml")), &job)).To(Succeed())
		pod := job.Spec.JobTemplate.Spec.Template.Spec
		account, err := c.real.Account("default", pod.ServiceAccountName)
		Expect(err).NotTo(HaveOccurred())

		command := shell(account.Home, pod.Containers[0].Args[0])
		command.Env = append(account.Env, "PATH="+filepath.Dir(binary)+":"+rig.Path(),
			"REPOSITORY="+server.SSH+"/app.git", "PROMPT="+does("echo 2 >app/file"), "VERIFY=grep 2 file", "NAMESPACE=default")
		branch := strings.Fields(between(succeeds(command), "Pushed ", "\n"))[2]
		Expect(sh(root+"/app.git", "git show "+branch+":file")).To(Equal("2"))
		Eventually(c.current(rig.NewSession(branch))).Should(HaveField("Status.IdleSince", Not(BeNil())))
	})
})
