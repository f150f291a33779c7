package controllers_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// These specs have a real API server, log and workspaces. Most have a fake engine, and a few have real Pi.
func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "controllers")
}

var (
	ctx    = context.Background()
	config *rest.Config
	api    client.Client

	// Each spec has its own.
	namespace    string
	model        *scripted.Model
	fakeEngine   *fake.Engine
	dataDir      string
	clock        *offsetClock
	nodeRequests *requestLog
)

var _ = BeforeSuite(func() {
	binary := func(name string) string { return filepath.Join(rig.KubernetesDir(), name) }
	environment := &envtest.Environment{
		CRDDirectoryPaths: []string{filepath.Join(rig.Root(), "config", "crd")}, ErrorIfCRDPathMissing: true,
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlane: envtest.ControlPlane{
			APIServer:   &envtest.APIServer{Path: binary("kube-apiserver")},
			Etcd:        &envtest.Etcd{Path: binary("etcd")},
			KubectlPath: binary("kubectl"),
		},
	}
	var err error
	config, err = environment.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(environment.Stop)
	api, err = kube.NewClient(config)
	Expect(err).NotTo(HaveOccurred())
})

var _ = BeforeEach(func() {
	created, err := kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces().
		Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "spec-"}}, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	namespace = created.Name
	model = scripted.Start()
	fakeEngine = fake.NewEngine()
	dataDir = GinkgoT().TempDir()
	clock = &offsetClock{}
	nodeRequests = &requestLog{}
	GinkgoT().Setenv("PATH", rig.Path())
	DeferCleanup(model.Close)
	DeferCleanup(wipe)
})

// wipe runs when no reconciler does, and leaves nothing for those of the next spec.
func wipe() {
	var sessions v1alpha1.SessionList
	var turns v1alpha1.TurnList
	Expect(errors.Join(api.List(ctx, &sessions), api.List(ctx, &turns))).To(Succeed())
	release := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	for i := range sessions.Items {
		Expect(api.Patch(ctx, &sessions.Items[i], release)).To(Succeed())
	}
	for i := range turns.Items {
		Expect(api.Patch(ctx, &turns.Items[i], release)).To(Succeed())
	}
	for _, kind := range []client.Object{&v1alpha1.Turn{}, &v1alpha1.Session{}, &v1alpha1.Settings{}, &v1alpha1.NodeAgent{}} {
		Expect(api.DeleteAllOf(ctx, kind, client.InNamespace(namespace))).To(Succeed())
	}
}

func create[T client.Object](object T, edits ...func(T)) T {
	GinkgoHelper()
	for _, edit := range edits {
		edit(object)
	}
	Expect(api.Create(ctx, object)).To(Succeed())
	return object
}

func patch(object client.Object, merge string) error {
	return api.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(merge)))
}

// current is for Eventually.
func current(object client.Object) func() (client.Object, error) { return rig.Current(api, object) }

func aSettings() *v1alpha1.Settings {
	return &v1alpha1.Settings{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.SettingsName},
		Spec:       v1alpha1.SettingsSpec{Models: []v1alpha1.Model{{Name: "main", BaseURL: model.URL()}}},
	}
}

func anAgent(name string, tools ...v1alpha1.Tool) *v1alpha1.Agent {
	return &v1alpha1.Agent{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: v1alpha1.AgentSpec{Tools: tools}}
}

func aSession(name string) *v1alpha1.Session {
	session := rig.NewSession(name)
	session.Namespace = namespace
	return session
}

func withAgent(name v1alpha1.ObjectName) func(*v1alpha1.Session) {
	return func(session *v1alpha1.Session) { session.Spec.AgentName = name }
}

// send creates a Turn whose name is its prompt.
func send(session *v1alpha1.Session, name string, edits ...func(*v1alpha1.Turn)) *v1alpha1.Turn {
	GinkgoHelper()
	turn := rig.NewTurn(session, name)
	turn.Name = name
	return create(turn, edits...)
}

// heldTurn sends a Turn that runs until it is released, and returns when the fake engine has its prompt.
func heldTurn(session *v1alpha1.Session, name string) (turn *v1alpha1.Turn, release func()) {
	GinkgoHelper()
	release = fakeEngine.Hold(name)
	turn = send(session, name)
	Eventually(fakeEngine.Prompts).Should(ContainElement(name))
	return turn, release
}

// modelPrompts lists what real Pi has sent to the model.
func modelPrompts() (all []string) {
	for _, request := range model.AllRequests() {
		all = append(all, request.Prompt)
	}
	return all
}

// after lets time pass, and has the object reconciled. The reconcilers' own timers go by the real clock.
func after(duration time.Duration, object client.Object) {
	GinkgoHelper()
	clock.step(duration)
	Expect(patch(object, `{"metadata":{"annotations":{"now":"`+clock.Now().String()+`"}}}`)).To(Succeed())
}

// gone is for Eventually.
func gone(object client.Object) func() bool {
	return func() bool {
		_, err := current(object)()
		return apierrors.IsNotFound(err)
	}
}
