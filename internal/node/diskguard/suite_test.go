package diskguard_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestDiskguard(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "diskguard")
}
