package client_test

import (
	"context"
	"reflect"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

// inherited says, for each field of SessionSpec, whether a fork and a child take the source's value.
var inherited = map[string]struct{ fork, child bool }{
	"AgentName":           {fork: true},
	"Model":               {fork: true},
	"Thinking":            {fork: true},
	"Env":                 {fork: true, child: true},
	"Budget":              {fork: true},
	"Workspace":           {},
	"Stopped":             {},
	"ForkFrom":            {},
	"Parent":              {},
	"NodeName":            {},
	"NodeSelector":        {},
	"TTLSecondsAfterIdle": {},
}

// fullSession has a value in every field of its spec.
func fullSession() *v1alpha1.Session {
	return &v1alpha1.Session{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "source", UID: "source-uid"},
		Spec: v1alpha1.SessionSpec{
			AgentName:           "lead",
			Model:               "main",
			Thinking:            "high",
			Env:                 []v1alpha1.NamedValue{{Name: "MODE", Value: "test"}},
			Budget:              v1alpha1.Budget{MaxTotalTokens: 1000},
			Workspace:           v1alpha1.Workspace{Setup: "make"},
			Stopped:             true,
			ForkFrom:            &v1alpha1.ForkFrom{SessionName: "earlier"},
			Parent:              &v1alpha1.Parent{SessionName: "earlier"},
			NodeName:            "node-1",
			NodeSelector:        map[string]string{"disk": "fast"},
			TTLSecondsAfterIdle: new(int32(60)),
		},
	}
}

// expectInheritance compares every field but the one that links the new Session to its source.
func expectInheritance(spec v1alpha1.SessionSpec, link string, inherits func(field string) bool) {
	GinkgoHelper()
	source := reflect.ValueOf(fullSession().Spec)
	for field, value := range reflect.ValueOf(spec).Fields() {
		switch {
		case field.Name == link:
		case inherits(field.Name):
			Expect(value.Interface()).To(Equal(source.FieldByName(field.Name).Interface()), field.Name)
		default:
			Expect(value.Interface()).To(BeZero(), field.Name)
		}
	}
}

var _ = Describe("Inheritance", func() {
	It("has been decided for every field of SessionSpec", func() {
		for field, value := range reflect.ValueOf(fullSession().Spec).Fields() {
			Expect(inherited).To(HaveKey(field.Name),
				"decide whether a fork and a child inherit %s: add it to this table, and clear it in inherit if they do not", field.Name)
			Expect(value.IsZero()).To(BeFalse(), "give %s a value in fullSession", field.Name)
		}
	})

	It("gives a fork what the table says", func(ctx context.Context) {
		fork, err := newFakeClient().Fork(ctx, fullSession(), "", "")
		Expect(err).NotTo(HaveOccurred())
		Expect(fork.Name).To(HavePrefix("source-fork-"))
		Expect(fork.Spec.ForkFrom).To(Equal(&v1alpha1.ForkFrom{SessionName: "source"}))
		expectInheritance(fork.Spec, "ForkFrom", func(field string) bool { return inherited[field].fork })
	})

	It("gives a child what the table says", func(ctx context.Context) {
		c := newFakeClient()
		Expect(piloopclient.CreateChild(ctx, c, piloopclient.Child{Name: "child", Parent: fullSession()})).To(Succeed())
		var child v1alpha1.Session
		Expect(c.Get(ctx, client.ObjectKey{Namespace: "team", Name: "child"}, &child)).To(Succeed())
		expectInheritance(child.Spec, "Parent", func(field string) bool { return inherited[field].child })
	})
})
