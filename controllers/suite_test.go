package controllers_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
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
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/cluster"
	"github.com/piloop/piloop/controllers/nodeagent"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/server"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "controllers")
}

var (
	ctx    = context.Background()
	config *rest.Config
	api    client.Client

	// Each spec has its own.
	namespace string
	model     *scripted.Model
	dataDir   string
)

var _ = BeforeSuite(func() {
	binary := func(name string) string { return filepath.Join(rig.KubernetesDir(), name) }
	environment := &envtest.Environment{
		CRDDirectoryPaths: []string{filepath.Join(rig.Root(), "config", "crd")}, ErrorIfCRDPathMissing: true,
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlane: envtest.ControlPlane{
			APIServer: &envtest.APIServer{Path: binary("kube-apiserver")}, Etcd: &envtest.Etcd{Path: binary("etcd")}, KubectlPath: binary("kubectl"),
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
	namespace, model, dataDir = created.Name, scripted.Start(), GinkgoT().TempDir()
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

// startManager runs reconcilers with a cache of their own, until the spec ends or stop is called.
func startManager(setup func(ctrl.Manager) error) (stop func()) {
	GinkgoHelper()
	lifetime, end := context.WithCancel(ctx)
	mgr, err := server.NewManager(lifetime, config, GinkgoLogr)
	Expect(err).NotTo(HaveOccurred())
	Expect(setup(mgr)).To(Succeed())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(lifetime) }()
	stop = sync.OnceFunc(func() {
		end()
		Expect(<-stopped).To(Succeed())
	})
	DeferCleanup(stop)
	return stop
}

func startController() {
	startManager(func(mgr ctrl.Manager) error { return cluster.Setup(mgr, clock.RealClock{}) })
}

// startNode runs a node agent with the pi that is on PATH now.
func startNode(name string, maxTurns int) (stop func()) {
	GinkgoHelper()
	dir := datadir.Dir(filepath.Join(dataDir, name))
	Expect(os.MkdirAll(string(dir), 0o700)).To(Succeed())
	agent, err := server.OpenNode(ctx, server.NodeOptions{Name: name, Dir: dir, Limits: node.Limits{MaxTurns: maxTurns, CleanupTimeout: time.Minute}, Output: server.Output{Logger: GinkgoLogr}})
	Expect(err).NotTo(HaveOccurred())
	stopManager := startManager(func(mgr ctrl.Manager) error { return nodeagent.Setup(mgr, agent) })
	stop = func() {
		stopManager()
		agent.Node.Close()
		Expect(agent.Node.Log().Close()).To(Succeed())
	}
	DeferCleanup(stop)
	return stop
}

func startAll() {
	startController()
	startNode("node-a", 4)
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

// heldTurn creates a Turn that runs until it is released, and returns when the model has its prompt.
func heldTurn(session *v1alpha1.Session, prompt string) (turn *v1alpha1.Turn, release func()) {
	GinkgoHelper()
	hold := make(chan struct{})
	turn = create(rig.NewTurn(session, model.On(prompt, scripted.Reply{Chunks: []string{"ok"}, Hold: hold})))
	Eventually(model.Requests).WithArguments(prompt).ShouldNot(BeEmpty())
	return turn, func() { close(hold) }
}

func prompts() (all []string) {
	for _, request := range model.AllRequests() {
		all = append(all, request.Prompt)
	}
	return all
}

// gone is for Eventually.
func gone(object client.Object) func() bool {
	return func() bool {
		_, err := current(object)()
		return apierrors.IsNotFound(err)
	}
}
