package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

var _ = onBuiltin("a copy of a data directory", func() {
	It("has a server of its own, and no command for it reaches the original's", func() {
		c := up(newHost(), modelFlags()...)
		session := c.newSession()
		Expect(c.Stop()).To(Succeed())
		copied := filepath.Join(c.Home, "copy")
		sh(c.Home, "cp -a "+c.DataDir()+" "+copied)
		c = up(c.Host)
		DeferCleanup(c.Command("down", "--data-dir", copied).Run)

		succeeds(c.Command("run", "--data-dir", copied, "--session", session.Name, does("touch made")))
		Expect(filepath.Join(copied, "workspaces", session.ID(), "made")).To(BeAnExistingFile())
		Expect(c.turnsOf(session)).To(BeEmpty())

		credentials := func(dir string) *clientcmdapi.AuthInfo {
			config, err := clientcmd.LoadFromFile(filepath.Join(dir, "kubeconfig"))
			Expect(err).NotTo(HaveOccurred())
			return config.AuthInfos["piloop"]
		}
		Expect(credentials(copied).Token).NotTo(Equal(credentials(c.DataDir()).Token))
		succeeds(c.Command("down", "--data-dir", copied))
		Expect(c.run(session, script())).To(have.Succeeded())
	})
})

var _ = everywhere("a Turn that is exported and applied again", func() {
	It("does not run twice, whether it had finished, was running or never started; its manifest and a renamed copy do run", func() {
		session := shared.newSession()
		original := manifest("Turn", unique("turn"), object{"sessionName": session.Name, "prompt": script()})
		shared.apply(original)
		finished := shared.finished(between(original, "name: ", "}"))
		running, release := shared.sendAndHold(session)
		cancelled := rig.NewTurn(session, script())
		cancelled.Spec.Cancel = true
		Expect(shared.Create(ctx, cancelled)).To(Succeed())
		Eventually(shared.current(cancelled)).Should(HaveField("Marked()", true))

		turns := []*v1alpha1.Turn{finished, running, cancelled}
		names := []string{finished.Name, running.Name, cancelled.Name}
		exported := shared.kubectl(append([]string{"get", "turns", "-o", "yaml"}, names...)...)
		release()
		shared.kubectl(append([]string{"delete", "turns"}, names...)...)
		shared.apply(exported)
		for _, turn := range turns {
			Expect(shared.finished(turn.Name)).To(have.Ended(v1alpha1.TurnFailed, reason.AlreadyRan, v1alpha1.MarkAnnotation))
		}
		shared.kubectl(append([]string{"delete", "turns", "--timeout=1m"}, names...)...)
		Expect([]int{len(model.Requests(finished.Spec.Prompt)), len(model.Requests(running.Spec.Prompt))}).To(Equal([]int{1, 1}))

		shared.apply(original)
		Expect(shared.finished(finished.Name)).To(have.Succeeded())
		encoded, err := json.Marshal(finished)
		Expect(err).NotTo(HaveOccurred())
		renamed := unique("renamed")
		shared.apply(strings.Replace(string(encoded), `"name":"`+finished.Name+`"`, `"name":"`+renamed+`"`, 1))
		Expect(shared.finished(renamed)).To(And(have.Succeeded(), HaveField("Marked()", true)))
	})
})
