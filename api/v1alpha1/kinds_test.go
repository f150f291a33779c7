package v1alpha1_test

import (
	"io/fs"
	"reflect"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/config/crd"
)

var _ = Describe("The table of kinds", func() {
	It("has one row for each CRD, with the same names and scope", func() {
		Expect(fs.Glob(crd.Files, "*")).To(HaveLen(len(v1alpha1.Kinds)))
		for _, kind := range v1alpha1.Kinds {
			manifest, err := crd.Files.ReadFile("piloop.dev_" + kind.Plural + ".yaml")
			Expect(err).NotTo(HaveOccurred())
			var definition extensionsv1.CustomResourceDefinition
			Expect(yaml.Unmarshal(manifest, &definition)).To(Succeed())

			names := definition.Spec.Names
			Expect(kind.Name).To(Equal(names.Kind))
			Expect(kind.Singular).To(Equal(names.Singular))
			Expect(names.ShortNames).To(ConsistOf(kind.ShortName))
			Expect(kind.Namespaced).To(Equal(definition.Spec.Scope == extensionsv1.NamespaceScoped), kind.Name)
			Expect(reflect.TypeOf(kind.Object).Elem().Name()).To(Equal(names.Kind))
			Expect(reflect.TypeOf(kind.List).Elem().Name()).To(Equal(names.ListKind))
		}
	})

	DescribeTable("finds a kind by the names that kubectl accepts", func(name, expected string) {
		kind, found := v1alpha1.KindNamed(name)
		Expect(kind.Name).To(Equal(expected))
		Expect(found).To(Equal(expected != ""))
	},
		Entry("singular", "turn", "Turn"),
		Entry("plural", "nodeagents", "NodeAgent"),
		Entry("short", "sess", "Session"),
		Entry("unknown", "pod", ""),
		Entry("empty", "", ""))
})

var _ = DescribeTable("Settings select a model", func(defaultModel, asked, expected string) {
	spec := v1alpha1.SettingsSpec{DefaultModel: defaultModel, Models: []v1alpha1.Model{{Name: "first"}, {Name: "second"}}}
	if expected == "" {
		Expect(spec.Model(asked)).To(BeNil())
	} else {
		Expect(spec.Model(asked)).To(HaveField("Name", expected))
	}
},
	Entry("by name", "first", "second", "second"),
	Entry("the default, for no name", "second", "", "second"),
	Entry("the first, with no default", "", "", "first"),
	Entry("none, for an unknown name", "first", "third", ""))
