package sqlitefile_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestSQLiteFile(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "sqlitefile")
}
