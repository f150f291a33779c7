package embedded

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/storage/datadir"
)

var _ = Describe("A running server", Ordered, func() {
	var config *rest.Config
	var api client.Client

	BeforeAll(func(ctx context.Context) {
		dir := datadir.Dir(GinkgoT().TempDir())
		running, err := Start(ctx, Options{Dir: dir, OnRequest: func() func() { return func() {} }, Configure: func(*server.Config) {}})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(running.Stop)
		config, err = clientcmd.BuildConfigFromFlags("", dir.Kubeconfig())
		Expect(err).NotTo(HaveOccurred())
		api, err = kube.NewClient(config)
		Expect(err).NotTo(HaveOccurred())

		for name, session := range map[string]v1alpha1.ObjectName{"a1": "a", "a2": "a", "b1": "b"} {
			turn := &v1alpha1.Turn{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
				Spec:       v1alpha1.TurnSpec{SessionName: session, Prompt: "Hello."},
			}
			Expect(api.Create(ctx, turn)).To(Succeed())
		}
	})

	It("stores a Session as a cluster would, with its fields' owners and no finalizer", func(ctx context.Context) {
		session := &v1alpha1.Session{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "plain"},
			Spec:       v1alpha1.SessionSpec{Model: "main"},
		}
		Expect(api.Create(ctx, session, client.FieldOwner("test"))).To(Succeed())
		Expect(session.Finalizers).To(BeEmpty())
		Expect(session.ManagedFields).To(ConsistOf(HaveField("Manager", "test")))
	})

	DescribeTable("selects Turns by field", func(ctx context.Context, selector client.MatchingFields, expected []string) {
		var list v1alpha1.TurnList
		Expect(api.List(ctx, &list, selector)).To(Succeed())
		var names []string
		for _, turn := range list.Items {
			names = append(names, turn.Name)
		}
		Expect(names).To(Equal(expected))
	},
		Entry("that is stored", client.MatchingFields{"spec.sessionName": "a"}, []string{"a1", "a2"}),
		Entry("that has only a default", client.MatchingFields{"status.phase": "Pending"}, []string{"a1", "a2", "b1"}),
		Entry("whose default is another value", client.MatchingFields{"status.phase": "Running"}, nil),
		Entry("with two terms", client.MatchingFields{"spec.sessionName": "b", "status.phase": "Pending"}, []string{"b1"}))

	It("refuses to delete a namespace that holds an object", func(ctx context.Context) {
		namespaces := corev1client.NewForConfigOrDie(config).Namespaces()
		team := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
		Expect(namespaces.Create(ctx, team, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
		agent := &v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "scout"}}
		Expect(api.Create(ctx, agent)).To(Succeed())

		Expect(namespaces.Delete(ctx, "team", metav1.DeleteOptions{})).To(MatchError(ContainSubstring("it still holds agents")))
		Expect(api.Delete(ctx, agent)).To(Succeed())
		Expect(namespaces.Delete(ctx, "team", metav1.DeleteOptions{})).To(Succeed())
	})

	It("refuses any other token", func(ctx context.Context) {
		wrong := rest.CopyConfig(config)
		wrong.BearerToken = "wrong"
		stranger, err := kube.NewClient(wrong)
		Expect(err).NotTo(HaveOccurred())
		Expect(stranger.List(ctx, &v1alpha1.TurnList{})).To(MatchError(apierrors.IsUnauthorized, "IsUnauthorized"))
	})
})

var _ = It("keeps its port, token and certificate across a restart", func() {
	dir := datadir.Dir(GinkgoT().TempDir())
	first, err := openAccess(dir)
	Expect(err).NotTo(HaveOccurred())
	Expect(first.writeKubeconfig(dir.Kubeconfig())).To(Succeed())
	Expect(first.listener.Close()).To(Succeed())

	second, err := openAccess(dir)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(second.listener.Close)
	Expect(second.url()).To(Equal(first.url()))
	Expect(second.token).To(Equal(first.token))
	Expect(second.pem).To(Equal(first.pem))
})
